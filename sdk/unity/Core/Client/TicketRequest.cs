using System;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Client
{
    /// <summary>A ticket to try next, or why there is none.</summary>
    internal sealed class NextTicket
    {
        public NextTicket(Ticket ticket, bool renewed) => (Ticket, Renewed) = (ticket, renewed);

        public NextTicket(CulvertException error, bool final) => (Error, Final) = (error, final);

        public Ticket? Ticket { get; }

        /// <summary>Whether it goes on with the grant that the pipe had.</summary>
        public bool Renewed { get; }

        public CulvertException? Error { get; }

        /// <summary>Whether asking again is of no use.</summary>
        public bool Final { get; }
    }

    /// <summary>One request for a pipe's next ticket, which runs outside the loop and wakes it with the answer.</summary>
    internal sealed class TicketRequest : IDisposable
    {
        private readonly ConnectionPool pool;
        private readonly Ticket old;
        private readonly string secret;
        private readonly CancellationTokenSource cancel = new();
        private Task<NextTicket>? task;

        public TicketRequest(ConnectionPool pool, Ticket old, string secret) => (this.pool, this.old, this.secret) = (pool, old, secret);

        /// <summary>It is null until there is one.</summary>
        public NextTicket? Answer => task is { IsCompleted: true } ? task.Result : null;

        private bool CanAskGame => pool.Config.NewTicket != null;

        public TicketRequest FromGame() => Start(AskGameAsync());

        /// <summary>Asks the broker or, once that has refused the grant, the game.</summary>
        public TicketRequest FromBroker(string loss) => Start(AskBrokerAsync(loss));

        /// <summary>An owner-hosted pipe has no broker. The refusal is why its owner will not take the grant back, once it has said so.</summary>
        public TicketRequest ForOwner(string loss, string lostRun, CulvertException? refusal) => Start(AskForOwnerAsync(loss, lostRun, refusal));

        public void Dispose() => cancel.CancelSoon();

        private TicketRequest Start(Task<NextTicket> asking)
        {
            task = asking;
            var loop = pool.Network.Loop;
            pool.Network.Workers.Track(task.ContinueWith(_ => loop.Wake(), default, TaskContinuationOptions.ExecuteSynchronously, TaskScheduler.Default));
            return this;
        }

        private async Task<NextTicket> AskBrokerAsync(string loss)
        {
            bool silent = loss is Reasons.Timeout or Reasons.ConnectionLost or Reasons.Unreachable && old.Run != "";
            try
            {
                string path = "/v1/tokens/renew" + (silent ? "?lost=" + Uri.EscapeDataString(old.Run) : "");
                var reply = await pool.Network.PostAsync(old, path, secret, cancel.Token).ConfigureAwait(false);
                return new NextTicket(new Ticket(reply), renewed: true);
            }
            // A broker with a new key, as after a restart of "culvert dev", knows none of the old one's grants.
            catch (CulvertException e) when ((e.Status / 100 == 4 && !e.Temporary) || (e.Reason == Reasons.PinMismatch && CanAskGame))
            {
                return await AfterRefusalAsync(e).ConfigureAwait(false);
            }
            catch (Exception e)
            {
                return Failure(e);
            }
        }

        private async Task<NextTicket> AskForOwnerAsync(string loss, string lostRun, CulvertException? refusal)
        {
            // Only the game can know that the owner has moved. If it fails too, the old address is still worth trying.
            if (loss == Reasons.Unreachable && CanAskGame && await AskGameAsync().ConfigureAwait(false) is var next && (next.Ticket != null || next.Final))
            {
                bool sameOwner = lostRun != "" && next.Ticket?.Run == lostRun && refusal == null; // it holds messages for the old grant
                return sameOwner ? new NextTicket(next.Ticket!.WithToken(secret), renewed: true) : next;
            }
            return refusal == null ? new NextTicket(old.WithToken(secret), renewed: true) : await AfterRefusalAsync(refusal).ConfigureAwait(false);
        }

        private Task<NextTicket> AfterRefusalAsync(CulvertException refusal) =>
            refusal.Final || !CanAskGame ? Task.FromResult(new NextTicket(refusal, final: true)) : AskGameAsync();

        private async Task<NextTicket> AskGameAsync()
        {
            try
            {
                // Unlike a spent token, the secret would still let someone in.
                var spent = old.Token == secret ? old.WithToken("spent") : old;
                var ticket = await Task.Run(() => pool.Config.NewTicket!(spent, cancel.Token)).OrCancel(cancel.Token).ConfigureAwait(false);
                return ticket?.Player == old.Player && ticket.Pipe == old.Pipe
                    ? new NextTicket(ticket, renewed: false)
                    : throw new CulvertException(Reasons.TicketInvalid, $"ClientConfig.NewTicket must return another {old}");
            }
            catch (Exception e)
            {
                return Failure(e);
            }
        }

        private static NextTicket Failure(Exception e) => e is CulvertException known
            ? new NextTicket(known, known.Final && !known.Temporary)
            : new NextTicket(CulvertException.Passing(Reasons.Unreachable, $"asking for a ticket failed: {e.Message}", e), final: false);
    }
}
