using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Client;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert
{
    /// <summary>A player's membership of one pipe. It stays valid across reconnections, and is safe to use from any thread.</summary>
    public sealed partial class Pipe : IDisposable
    {
        // How long disposing waits for the last messages to go.
        private const double CloseTimeout = 2;

        private readonly CulvertClient client;
        private readonly Loop loop;
        private readonly Coroutine reconnector;
        private readonly string[] single = new string[1];
        private Coroutine? departure;

        internal Pipe(CulvertClient client, ConnectionPool pool, Ticket ticket, Func<Link, ITransport>? dial)
        {
            (this.client, loop) = (client, pool.Network.Loop);
            Membership = new Membership(loop, ticket);
            loop.Add(reconnector = new Coroutine(new Reconnector(pool, Membership, ticket, dial).Run(), Membership.Finish));
        }

        /// <summary>The pipe's name in its match.</summary>
        public string Name => Membership.Name;

        /// <summary>This member.</summary>
        public Member Self => Inspect(m => new Member(m.Player, m.Permissions, m.Channel == null, m.Metadata));

        /// <summary>Whether this member may call <see cref="SetHearing"/>.</summary>
        public bool IsDirector => Inspect(m => (m.Role & Role.Director) != 0);

        /// <summary>Whether this member is in nobody else's roster.</summary>
        public bool IsHidden => Inspect(m => (m.Role & Role.Hidden) != 0);

        /// <summary>The other members, by name. It may be ahead of the events that have been polled.</summary>
        public IReadOnlyList<Member> Members => Inspect(m => m.Roster.ByName.Select(peer => new Member(peer.Player, peer.Permissions, peer.Away, peer.Metadata)).ToList());

        /// <summary>Whether the pipe is open and this member is not muted, so that sending will not fail for those.</summary>
        public bool CanSend => Inspect(m => m.CanSend);

        /// <summary>Why the pipe has closed for good, or null while it is open.</summary>
        public CulvertException? Error => Inspect(m => m.Error);

        /// <summary>The state of the connection under the pipe.</summary>
        public LinkStats Stats => Inspect(m => m.Channel?.Connection.Stats() ?? new LinkStats());

        internal Membership Membership { get; }

        /// <summary>The queue in seconds and the share lost lately, with no allocation.</summary>
        internal (double Queue, double Loss) Congestion => Inspect(m => m.Channel?.Connection.Link.Measured is { } flight ? (flight.Queue, flight.RecentLoss) : default);

        /// <summary>
        /// Sends a copy of the data to every other member. It never blocks. While the pipe reconnects, reliable messages are kept for
        /// afterwards and others are discarded. An unreliable or sequenced one may say how loud it is, from 1 to 127, for members that
        /// take only the loudest speakers.
        /// </summary>
        /// <exception cref="CulvertException">
        /// The reason is <see cref="Reasons.TooLarge"/>, <see cref="Reasons.NotPermitted"/>, why the pipe has closed, or
        /// <see cref="Reasons.BacklogFull"/> for a reliable message behind 2 MiB of others.
        /// </exception>
        public void Broadcast(ReadOnlySpan<byte> data, Delivery delivery = Delivery.Reliable, int level = 0) => SendTo(data, delivery, null, level);

        /// <summary>Is <see cref="Broadcast"/> for one player.</summary>
        public void Send(ReadOnlySpan<byte> data, Delivery delivery, string player, int level = 0)
        {
            using (loop.Enter())
            {
                single[0] = player ?? throw new ArgumentNullException(nameof(player));
                SendTo(data, delivery, single, level);
            }
        }

        /// <summary>Is <see cref="Broadcast"/> for some players, and uploads the data once. Any that are not in the pipe are skipped.</summary>
        public void Send(ReadOnlySpan<byte> data, Delivery delivery, IReadOnlyList<string> players, int level = 0) => SendTo(data, delivery, Checked(players), level);

        /// <summary>Broadcasts a reliable message once the backlog has room for it. Leave the data as it is until then.</summary>
        public Task BroadcastAsync(ReadOnlyMemory<byte> data, CancellationToken cancel = default) =>
            When(() => Membership.TrySend(data.Span, Delivery.Reliable, null), cancel);

        /// <summary>Is <see cref="BroadcastAsync"/> for some players.</summary>
        public Task SendAsync(ReadOnlyMemory<byte> data, IReadOnlyList<string> players, CancellationToken cancel = default)
        {
            string[] to = Checked(players).ToArray();
            return When(() => Membership.TrySend(data.Span, Delivery.Reliable, to), cancel);
        }

        /// <summary>
        /// Ends once every reliable message sent so far has reached the library of each recipient that is still a member. It waits
        /// through reconnections, and fails with <see cref="Reasons.MessagesLost"/> or with why the pipe has closed.
        /// </summary>
        public Task FlushAsync(CancellationToken cancel = default)
        {
            ulong last = Inspect(m => m.Reliable.Accepted);
            return When(() => Membership.Reliable.HasDelivered(last) || (Membership.Error is { } error ? throw error : false), cancel);
        }

        /// <summary>Offers a member a stream, and returns it once that member has accepted. The label says what it is for.</summary>
        public Task<PipeStream> OpenStreamAsync(string player, string label, CancellationToken cancel = default)
        {
            Names.Check(label, nameof(label));
            _ = player ?? throw new ArgumentNullException(nameof(player));
            ByteStream? stream = null;
            bool Accepted(out PipeStream result)
            {
                stream ??= StreamTable.Open(Membership, player, label);
                result = stream.IsAccepted() ? new PipeStream(stream) : null!;
                return result != null;
            }
            using (loop.Enter())
            {
                return loop.WaitFor<PipeStream>(Accepted, cancel, () => stream?.Close("the opener gave up"));
            }
        }

        /// <summary>
        /// Replaces the named listeners' lists in the pipe's hearing table, as a director may do each tick. It never blocks. Only what
        /// has changed is sent, and the whole table again after a reconnection.
        /// </summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.NotPermitted"/>, <see cref="Reasons.LimitReached"/> or why the pipe has closed.</exception>
        public void SetHearing(IReadOnlyDictionary<string, IReadOnlyList<string>> hears)
        {
            string Name(string name) => Names.Check(name, nameof(hears));
            var lists = hears.Select(list => KeyValuePair.Create(Name(list.Key), list.Value.Select(Name).ToArray())).ToList();
            using (loop.Enter())
            {
                if (Membership.Error != null || !IsDirector)
                {
                    throw Membership.Error?.Copy() ?? new(Reasons.NotPermitted, "only a member whose ticket says \"director\": true may write the hearing table");
                }
                Membership.Hearing.Set(loop.Now, Membership.Channel != null, lists);
            }
        }

        /// <summary>Has the relay stop sending this member what the player sends. The player need not be in the pipe, and is not told.</summary>
        public void Block(string player) => SetBlocked(player, true);

        /// <summary>Undoes <see cref="Block"/>. What the player sent meanwhile is gone.</summary>
        public void Unblock(string player) => SetBlocked(player, false);

        /// <summary>
        /// Gives up the pipe once every reliable message is delivered, and the data of closed streams has gone. If it is cancelled or the
        /// pipe is lost first, it leaves all the same, and fails.
        /// </summary>
        public Task LeaveAsync(CancellationToken cancel = default)
        {
            using (loop.Enter())
            {
                var leaving = Depart();
                return loop.WaitUntil(() => leaving.Error is { } error ? throw error : leaving.Finished, cancel, Abort);
            }
        }

        /// <summary>Starts to leave, and returns at once. The last messages get 2 s to go.</summary>
        public void Dispose()
        {
            IEnumerable<double> GiveUp(Coroutine leaving, double at)
            {
                while (!leaving.Finished && loop.Now < at)
                {
                    yield return at;
                }
                Abort();
            }
            using (loop.Enter())
            {
                loop.Add(new Coroutine(GiveUp(Depart(), loop.Now + (Membership.Established ? CloseTimeout : 0))));
            }
        }

        internal void Abort() => reconnector.Abort(Membership.Left());

        // A null name would otherwise fail on another thread, once the pipe is back.
        private static IReadOnlyList<string> Checked(IReadOnlyList<string> players)
        {
            for (int i = 0; i < (players ?? throw new ArgumentNullException(nameof(players))).Count; i++)
            {
                _ = players[i] ?? throw new ArgumentNullException(nameof(players));
            }
            return players;
        }

        private Coroutine Depart()
        {
            if (departure == null)
            {
                loop.Add(departure = new Coroutine(Departure.Run(Membership, reconnector)));
            }
            return departure;
        }

        private void SendTo(ReadOnlySpan<byte> data, Delivery delivery, IReadOnlyList<string>? players, int level)
        {
            if (delivery is < Delivery.Reliable or > Delivery.Sequenced || level is < 0 or > Frame.MaxLevel)
            {
                throw new ArgumentOutOfRangeException(level is < 0 or > Frame.MaxLevel ? nameof(level) : nameof(delivery));
            }
            using (loop.Enter())
            {
                if (!Membership.TrySend(data, delivery, players, level))
                {
                    throw CulvertException.Passing(Reasons.BacklogFull, $"{ReliableSender.BacklogRoom} bytes of reliable data are waiting: send it later, or use BroadcastAsync");
                }
            }
        }

        private void SetBlocked(string player, bool blocked)
        {
            using (loop.Enter())
            {
                Membership.SetBlocked(Names.Check(player, nameof(player)), blocked);
            }
        }

        private Task When(Func<bool> done, CancellationToken cancel)
        {
            using (loop.Enter())
            {
                return loop.WaitUntil(done, cancel);
            }
        }

        private T Inspect<T>(Func<Membership, T> read)
        {
            using (loop.Inspect())
            {
                return read(Membership);
            }
        }
    }
}
