using System;
using Culvert.Hosting;

namespace Culvert.GameServer
{
    /// <summary>Tickets for a pipe that a player hosts. They need no broker and no key.</summary>
    public static class OwnerTickets
    {
        /// <summary>Makes a one-time token. Hand the ticket to the player, and the admission to the owner whose address this is.</summary>
        public static (Ticket Ticket, Admission Admission) Create(OwnerAddress address, string match, MemberRequest member)
        {
            _ = member ?? throw new ArgumentNullException(nameof(member));
            if (member.HasRole)
            {
                throw new ArgumentException($"This member cannot have a ticket: {Admission.NoRoles}.", nameof(member));
            }
            var admission = new Admission
            {
                Token = GuestList.NewToken(),
                Player = Names.Check(member.Player, nameof(member)),
                Pipe = Names.Check(member.Pipe, nameof(member)),
                Send = member.Send,
                Receive = member.Receive,
                BytesPerSecond = member.BytesPerSecond,
            };
            return ((address ?? throw new ArgumentNullException(nameof(address))).TicketFor(match, admission), admission);
        }
    }
}
