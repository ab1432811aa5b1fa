using System;
using System.Collections.Generic;
using System.Threading.Tasks;
using Culvert.GameServer;
using Culvert.Hosting;
using Culvert.Tests.Scripted;

namespace Culvert.Tests.Hosting
{
    /// <summary>An owner named alice and her guests, all on one fake clock.</summary>
    internal sealed class Party : IDisposable
    {
        private const double Frame = 0.02;

        private readonly List<Guest> guests = new();

        public Party()
        {
            Alice = NewGuest("alice");
            Owner = Alice.Client.JoinOwnAsync(new Hub(Clock.Loop), "game", new OwnerAddress("alice", "run", "pin", new[] { "wss://owner.invalid" })).Result;
            Alice.Hold(Owner.Pipe);
        }

        public FakeNetwork Clock { get; } = new();

        public Owner Owner { get; }

        public Guest Alice { get; }

        public (Ticket Ticket, Admission Admission) Pair(MemberRequest member) => OwnerTickets.Create(Owner.Address, "match", member);

        public Ticket Invite(string name, Action<MemberRequest> adjust = null)
        {
            var member = new MemberRequest(name, "game");
            adjust?.Invoke(member);
            var (ticket, admission) = Pair(member);
            Owner.Expect(Admission.Parse(admission.ToJson()));
            return ticket;
        }

        public Guest Join(string name, Action<MemberRequest> adjust = null) => Join(Invite(name, adjust));

        public Guest Join(Ticket ticket)
        {
            var guest = NewGuest(ticket.Player);
            guest.Hold(Await(guest.Client.JoinAsync(ticket)));
            Run(0.05);
            return guest;
        }

        public Guest NewGuest(string name)
        {
            guests.Add(new Guest(this, name));
            return guests[^1];
        }

        /// <summary>Moves the clock, and polls as a game does.</summary>
        public void Run(double seconds)
        {
            for (; seconds > 0; seconds -= Frame)
            {
                Clock.Advance(Frame);
                guests.FindAll(guest => guest.Polls).ForEach(guest => guest.Client.Poll());
            }
        }

        public void Until(Func<bool> holds, double within = 60)
        {
            for (double end = Clock.Now + within; !holds(); Run(Frame))
            {
                Check.That(Clock.Now < end, $"it did not happen within {within} s");
            }
        }

        public void Await(Task task)
        {
            Until(() => task.IsCompleted);
            task.GetAwaiter().GetResult();
        }

        public T Await<T>(Task<T> task)
        {
            Await((Task)task);
            return task.Result;
        }

        /// <summary>Checks that everything can be ended, and that the hub's accounts return to nothing.</summary>
        public void Dispose()
        {
            guests.ForEach(guest => guest.Client.Leave());
            Until(() => Clock.Loop.IsEmpty);
            Check.Equal((0L, 0), (Owner.Hub.QueuedBytes, Owner.Hub.StreamEnds));
        }
    }
}
