using System.Collections.Generic;
using System.Linq;

namespace Culvert.Engine
{
    internal enum Drop
    {
        Stale,
        Backlog,
        Superseded,
        Blocked,
        PipeClosed,
        Malformed,
    }

    /// <summary>Counts the messages that one connection has discarded.</summary>
    internal sealed class Drops
    {
        private static readonly string[] Names = { "stale", "backlog", "superseded", "blocked", "pipe_closed", "malformed" };

        private readonly long[] counts = new long[Names.Length];

        public void Add(Drop reason) => counts[(int)reason]++;

        public Dictionary<string, long> ByName() => Enumerable.Range(0, Names.Length).ToDictionary(i => Names[i], i => counts[i]);
    }
}
