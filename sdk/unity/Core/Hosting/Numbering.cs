using System;
using System.Collections.Generic;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>
    /// Gives each recipient an unbroken series of one sender's messages of one delivery: the sender's broadcasts so far, plus its
    /// messages to that recipient. A small message can overtake a large one, so they may come out of order even in a stream.
    /// </summary>
    internal sealed class Numbering
    {
        // Each count has been rising from Before since the sender's broadcast numbered After.
        private readonly Dictionary<HubChannel, (ulong Count, ulong Before, ulong After)> addressed = new();
        private ulong broadcasts, nextLarge, nextCountedLarge;

        /// <summary>What a recipient knows a message by. The count is the one beside it in a counted route.</summary>
        public ulong For(HubChannel to, in DataHeader header, ulong count, out bool overtaken)
        {
            var known = addressed.GetValueOrDefault(to);
            if (!header.Counted)
            {
                broadcasts = Math.Max(broadcasts, header.Sequence);
                overtaken = header.Sequence <= known.After && known.Count > 0;
                return Math.Min(header.Sequence + (overtaken ? known.Before : known.Count), Frame.MaxNumber);
            }
            ulong after = count > known.Count ? Math.Max(header.Broadcasts, broadcasts) : header.Broadcasts; // a broadcast that overtook it has its number
            addressed[to] = (Math.Max(known.Count, count), after > known.After ? known.Count : known.Before, Math.Max(after, known.After));
            overtaken = header.Broadcasts < broadcasts;
            return Math.Min(after + count, Frame.MaxNumber);
        }

        /// <summary>A recipient would join a large message to an earlier one of the same number whose end was dropped.</summary>
        public bool LargeRises(in DataHeader header)
        {
            ref ulong next = ref header.Counted ? ref nextCountedLarge : ref nextLarge;
            bool rises = header.Sequence >= next;
            next = Math.Max(next, header.Sequence + 1);
            return rises;
        }

        public void Forget(HubChannel recipient) => addressed.Remove(recipient);

        public void Clear() => addressed.Clear();
    }
}
