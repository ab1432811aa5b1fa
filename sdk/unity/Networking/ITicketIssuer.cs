using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Networking
{
    /// <summary>Where the server gets tickets to relay pipes. Calls start on the main thread, one at a time for each player and pipe.</summary>
    public interface ITicketIssuer
    {
        /// <summary>Returns a new ticket. After an exception the player asks again, unless its reason is <see cref="Reasons.Kicked"/>.</summary>
        Task<Ticket> IssueAsync(TicketOrder order, CancellationToken cancel);

        /// <summary>Takes the pipe from a player who no longer owns an object that has it.</summary>
        Task RevokeAsync(TicketOrder order, CancellationToken cancel);
    }

    /// <summary>Says whose ticket is meant, and to what.</summary>
    public sealed class TicketOrder
    {
        internal TicketOrder(string match, ulong player, string pipe, RelaySettings settings) => (Match, Player, Pipe, Settings) = (match, player, pipe, settings);

        /// <summary>The match's name.</summary>
        public string Match { get; }

        /// <summary>The networking library's id for the player.</summary>
        public ulong Player { get; }

        /// <summary>The name that the ticket must have.</summary>
        public string PlayerName => PlayerPipe.NameOf(Player);

        /// <summary>The pipe's name.</summary>
        public string Pipe { get; }

        /// <summary>The settings of the server's copy of the component.</summary>
        public RelaySettings Settings { get; }
    }
}
