using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Networking
{
    /// <summary>The server's side of one relay pipe: it gets tickets for the owners of objects, and kicks those who own none any more.</summary>
    internal sealed class RelayTickets
    {
        /// <summary>The least time between one player's tickets, so that no client can spend the app's allowance at the broker.</summary>
        public const double Interval = 1;

        private const int MaxKickTries = 8;

        private readonly PipeSession session;
        private readonly RelayGroup group;
        private readonly List<Holder> holders = new();

        public RelayTickets(PipeSession session, RelayGroup group) => (this.session, this.group) = (session, group);

        public bool Any => holders.Count > 0;

        public void Ask(RelayPlayerPipe via, ulong player, int request)
        {
            if (holders.Find(other => other.Order.Player == player) is not { } holder)
            {
                holders.Add(holder = new Holder(new TicketOrder(session.Match, player, group.Name, via.Settings), new Retry(session)));
            }
            holder.Request = request;
        }

        public void Update()
        {
            for (int i = holders.Count - 1; i >= 0; i--)
            {
                if (!Advance(holders[i]))
                {
                    holders.RemoveAt(i);
                }
            }
        }

        // One call runs at a time, so that the kick for a despawn cannot void the ticket for the respawn. False means that it is over.
        private bool Advance(Holder holder)
        {
            var objects = group.OwnedBy(holder.Name);
            if (holder.Call is { IsCompleted: true } call)
            {
                holder.Call = null;
                Finish(holder, call, objects);
            }
            if (holder.Call != null || !(holder.Retry.IsDue || (objects.Length == 0 && !holder.Kicking)))
            {
                return true;
            }
            if (objects.Length == 0)
            {
                if (holder.Issuer is not { } issuer || (holder.Kicking && holder.Retry.Failures >= MaxKickTries))
                {
                    return false;
                }
                (holder.Kicking, holder.Request) = (true, null);
                holder.Call = session.Start(cancel => RevokeAsync(issuer, holder.Order, cancel));
            }
            else if (holder.Request != null)
            {
                (holder.Kicking, holder.Issuer) = (false, session.Issuer);
                holder.Call = session.Start(cancel => IssueAsync(holder.Issuer, holder.Order, cancel));
            }
            return true;
        }

        private static void Finish(Holder holder, Task<Ticket?> call, RelayPlayerPipe[] objects)
        {
            Signal answer;
            try
            {
                var ticket = call.GetAwaiter().GetResult();
                holder.Retry.Succeed();
                holder.Retry.Wait(holder.Kicking ? 0 : Interval);
                holder.Issuer = holder.Kicking ? null : holder.Issuer;
                answer = new Signal(Signal.Ticket, holder.Request ?? 0, ticket?.ToJson() ?? "");
            }
            catch (Exception e)
            {
                answer = Signal.Refuse(holder.Request ?? 0, holder.Retry.Fail(e));
                if (!holder.Kicking)
                {
                    holder.Retry.Wait(Interval); // the player backs off by itself
                }
            }
            if (!holder.Kicking && objects.Length > 0)
            {
                holder.Request = null;
                objects[0].ToPlayer(holder.Order.Player, answer);
            }
        }

        private static async Task<Ticket?> IssueAsync(ITicketIssuer? issuer, TicketOrder order, CancellationToken cancel)
        {
            _ = issuer ?? throw new CulvertException(Reasons.Unavailable,
                "this build cannot issue tickets: make a dedicated server build or define CULVERT_SERVER, or host in a Blitz room, or set the session's Issuer");
            var ticket = await issuer.IssueAsync(order, cancel).ConfigureAwait(false);
            return ticket?.Player == order.PlayerName && ticket.Pipe == order.Pipe
                ? ticket
                : throw new CulvertException(Reasons.TicketInvalid, "the issuer must return a ticket with the order's PlayerName and Pipe");
        }

        private static async Task<Ticket?> RevokeAsync(ITicketIssuer issuer, TicketOrder order, CancellationToken cancel)
        {
            await issuer.RevokeAsync(order, cancel).ConfigureAwait(false);
            return null;
        }

        private sealed class Holder
        {
            public Holder(TicketOrder order, Retry retry) => (Order, Name, Retry) = (order, order.PlayerName, retry);

            public TicketOrder Order { get; }

            public string Name { get; }

            public Retry Retry { get; }

            /// <summary>The player's latest question, until it is answered.</summary>
            public int? Request { get; set; }

            /// <summary>Whoever may have issued a ticket that has not been revoked.</summary>
            public ITicketIssuer? Issuer { get; set; }

            public Task<Ticket?>? Call { get; set; }

            /// <summary>Whether the latest call was a kick.</summary>
            public bool Kicking { get; set; }
        }
    }
}
