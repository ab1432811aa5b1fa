using System;
using System.Threading.Tasks;

namespace Culvert.Networking
{
    /// <summary>A pipe of one object, which its owner hosts and every other player who has the object dials.</summary>
    internal sealed class DirectPlayerPipe : PlayerPipe
    {
        private readonly DirectSettings settings;
        private DirectTickets? tickets;
        private Joiner? joiner;
        private Retry? hostRetry;
        private Task<Owner>? starting;
        private Owner? host;

        public DirectPlayerPipe(PipeSession session, IPlayerObject player, string name, DirectSettings settings)
            : base(session, player, name) => this.settings = settings;

        public override Pipe? Pipe => host?.Pipe ?? joiner?.Pipe;

        private protected override CulvertException? LastFailure => hostRetry?.Error ?? joiner?.Error;

        internal override void Update()
        {
            base.Update();
            joiner?.Update();
            UpdateHost();
            tickets?.Update();
        }

        private protected override void Attach()
        {
            hostRetry = IsOwner ? new Retry(Session) : null;

            // The server decides who is in by who sees the object, so there is no order that asking again could undo.
            joiner = !IsOwner && LocalPlayer != null ? new Joiner(this, Route, obeysKicks: false) : null;
        }

        private protected override void Detach()
        {
            joiner?.Dispose();
            StopHosting();
            Session.Discard(starting);
            (joiner, hostRetry, starting, tickets) = (null, null, null, null);
        }

        private protected override void FromPlayer(ulong sender, Signal signal) => (tickets ??= new DirectTickets(this)).Take(sender, signal);

        private protected override void FromServer(Signal signal)
        {
            joiner?.Take(signal);
            try
            {
                switch (host == null ? "" : signal.Type)
                {
                    case Signal.AskAddress:
                        Announce();
                        break;
                    case Signal.Admit:
                        host!.Expect(Admission.Parse(signal.Body));
                        break;
                    case Signal.Kick:
                        host!.Kick(signal.Body);
                        break;
                }
            }
            catch (CulvertException e)
            {
                Session.Log(e);
            }
        }

        private void UpdateHost()
        {
            if (starting is { IsCompleted: true } started)
            {
                starting = null;
                try
                {
                    host = started.GetAwaiter().GetResult();
                    host.Pipe.Received += Route;
                    hostRetry!.Succeed();
                    Announce();
                }
                catch (Exception e)
                {
                    hostRetry!.Fail(e);
                }
            }
            if (host == null && starting == null && hostRetry is { IsDue: true })
            {
                var config = new HostConfig { Player = OwnerName, Pipe = Name, Address = settings.ListenAddress.Trim() };
                if (!string.IsNullOrWhiteSpace(settings.PublicHost))
                {
                    config.PublicHosts = new[] { settings.PublicHost.Trim() };
                }
                starting = Session.Start(cancel => Session.Client.HostAsync(config, cancel));
            }
        }

        private void Announce() => ToServer(new Signal(Signal.Address, body: host!.Address.ToJson()));

        private void StopHosting()
        {
            if (host != null)
            {
                host.Pipe.Received -= Route;
                host.Dispose();
                host = null;
            }
        }

        // The owner names the pipe's members, so to an observer only its own name is verified.
        private void Route(PipeEvent e)
        {
            bool trusted = IsOwner ? e.Kind != EventKind.Message : e.From == OwnerName || e.From == "";
            bool takesStreams = trusted && TakesStreams;
            if (e.Kind == EventKind.Closed && host != null)
            {
                StopHosting();
                hostRetry!.Fail(e.Error!);
            }
            if (trusted)
            {
                Raise(e);
            }
            (takesStreams ? null : e.Stream)?.Refuse("nothing here takes streams");
        }
    }
}
