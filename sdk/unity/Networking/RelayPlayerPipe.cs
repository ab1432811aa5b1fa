namespace Culvert.Networking
{
    /// <summary>An object's share of a pipe through a relay.</summary>
    internal sealed class RelayPlayerPipe : PlayerPipe
    {
        private readonly RelayGroup group;

        public RelayPlayerPipe(PipeSession session, IPlayerObject player, RelayGroup group, RelaySettings settings)
            : base(session, player, group.Name) => (this.group, Settings) = (group, settings);

        public RelaySettings Settings { get; }

        public override Pipe? Pipe => group.Joiner?.Pipe;

        private protected override CulvertException? LastFailure => group.Joiner?.Error;

        private protected override void Attach() => group.Attach(this);

        private protected override void Detach() => group.Detach(this);

        private protected override void FromPlayer(ulong sender, Signal signal)
        {
            if (signal.Type == Signal.Ask && sender == Owner)
            {
                group.Tickets.Ask(this, sender, signal.Request);
            }
        }

        private protected override void FromServer(Signal signal) => group.Joiner?.Take(signal);
    }
}
