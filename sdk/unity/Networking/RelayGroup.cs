using System;
using System.Collections.Generic;
using System.Linq;

namespace Culvert.Networking
{
    /// <summary>The objects that have a relay pipe of one name. They share one membership, whose events go to the sender's objects.</summary>
    internal sealed class RelayGroup
    {
        private readonly PipeSession session;
        private readonly Dictionary<string, RelayPlayerPipe[]> byOwner = new();

        public RelayGroup(PipeSession session, string name) => (this.session, Name, Tickets) = (session, name, new RelayTickets(session, this));

        public string Name { get; }

        public RelayTickets Tickets { get; }

        /// <summary>It is there while the local player owns one of the objects.</summary>
        public Joiner? Joiner { get; private set; }

        public RelayPlayerPipe[] OwnedBy(string player) => byOwner.TryGetValue(player, out var pipes) ? pipes : Array.Empty<RelayPlayerPipe>();

        public void Attach(RelayPlayerPipe pipe)
        {
            byOwner[pipe.OwnerName] = OwnedBy(pipe.OwnerName).Append(pipe).ToArray();
            Joiner ??= pipe.IsOwner ? new Joiner(pipe, Route, obeysKicks: true) : null;
        }

        public void Detach(RelayPlayerPipe pipe)
        {
            var rest = byOwner[pipe.OwnerName] = OwnedBy(pipe.OwnerName).Where(other => other != pipe).ToArray();
            if (rest.Length == 0)
            {
                byOwner.Remove(pipe.OwnerName);
            }

            // The server may have seen a moment with no object, and kicked. Only a ticket that is asked for from now on is sure to work.
            if (Joiner?.Via == pipe)
            {
                Joiner.Dispose();
                Joiner = Array.Find(rest, other => other.IsOwner) is { } next ? new Joiner(next, Route, obeysKicks: true) : null;
            }
        }

        public void Update()
        {
            Joiner?.Update();
            Tickets.Update();
        }

        private void Route(PipeEvent e)
        {
            var pipes = OwnedBy(e.From == "" ? Joiner?.Via.OwnerName ?? "" : e.From);
            session.DroppedWithNoObject += pipes.Length == 0 && e.Kind == EventKind.Message ? 1 : 0;
            bool takesStreams = false;
            foreach (var pipe in pipes)
            {
                takesStreams |= pipe.TakesStreams;
                pipe.Raise(e);
            }
            (takesStreams ? null : e.Stream)?.Refuse("nothing here takes streams");
        }
    }
}
