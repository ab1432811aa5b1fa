using System;
using System.Collections.Generic;

namespace Culvert
{
    /// <summary>The connection under a pipe, which other pipes may share, at one moment.</summary>
    public sealed class LinkStats
    {
        /// <summary>The transport in use, or empty while there is no connection.</summary>
        public string Transport { get; internal set; } = "";

        /// <summary>Whether small unreliable and sequenced messages travel as sealed datagrams now.</summary>
        public bool Sealed { get; internal set; }

        /// <summary>The smoothed round trip to the relay, or zero until it has been measured.</summary>
        public TimeSpan RoundTrip { get; internal set; }

        /// <summary>How long data queues on its way out. When it stays high, more is being sent than the link carries.</summary>
        public TimeSpan QueueDelay { get; internal set; }

        /// <summary>The share of sealed datagrams to the relay that were lost so far, from 0 to 1.</summary>
        public double Loss { get; internal set; }

        /// <summary>Messages that this end has discarded, by reason. Those that waited too long are "stale" or "backlog".</summary>
        public IReadOnlyDictionary<string, long> Drops { get; internal set; } = new Dictionary<string, long>();
    }
}
