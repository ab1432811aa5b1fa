using System;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert
{
    /// <summary>Adjusts a <see cref="CulvertClient"/>. The defaults work.</summary>
    public sealed class ClientConfig
    {
        /// <summary>
        /// Asks the game for another ticket to the same pipe, when the one given was stale before its first use or the broker can no
        /// longer renew it. Without this, such a pipe closes. It runs on the thread pool. Once a pipe has been joined, an exception
        /// means "try again later", unless its reason is <see cref="Reasons.Kicked"/> or <see cref="Reasons.MatchEnded"/>.
        /// </summary>
        public Func<Ticket, CancellationToken, Task<Ticket>>? NewTicket { get; set; }

        /// <summary>How long a lost pipe is tried for before it closes.</summary>
        public TimeSpan ReconnectTimeout { get; set; } = TimeSpan.FromMinutes(5);

        /// <summary>Whether small unreliable messages take UDP beside the stream, where that gets through.</summary>
        public bool SealedDatagrams { get; set; } = true;
    }
}
