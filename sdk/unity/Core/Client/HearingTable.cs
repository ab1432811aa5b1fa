using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>A director's copy of its pipe's hearing table. It sends what changes, and all of it on each new channel.</summary>
    internal sealed class HearingTable
    {
        public const int MaxHeard = 200, MaxSize = 512 << 10;

        // Half of what a relay allows. Changes that come faster are merged.
        private const double Rate = 2 << 20;
        private const int MaxWaiting = 64 << 10;

        // An emptied list is sent again for as long as its first copy may have been lost with a connection.
        private const double EmptyListLife = 60;

        private readonly Dictionary<string, Entry> entries = new();
        private readonly List<Entry> unsent = new();
        private int size;
        private double allowance = Rate, allowanceAt, prunedAt;

        public void Set(double now, bool connected, List<KeyValuePair<string, string[]>> lists)
        {
            if (lists.Any(list => list.Value.Length > MaxHeard))
            {
                throw new CulvertException(Reasons.LimitReached, $"a list holds at most {MaxHeard} speakers: list the nearest");
            }
            int grown = size + lists.Sum(list => SizeOf(list.Key, list.Value) - (entries.GetValueOrDefault(list.Key)?.Size ?? 0));
            size = grown <= MaxSize ? grown : throw new CulvertException(Reasons.LimitReached, $"a hearing table holds at most {MaxSize} bytes: empty some lists");
            foreach (var (listener, speakers) in lists)
            {
                if (!entries.TryGetValue(listener, out var entry) || !entry.Speakers.SequenceEqual(speakers))
                {
                    entries[listener] = entry ??= new Entry(listener);
                    (entry.Speakers, entry.Size) = (speakers, SizeOf(listener, speakers));
                    MarkUnsent(entry);
                }
            }
            if (connected && now >= prunedAt + EmptyListLife)
            {
                prunedAt = now;
                entries.Values.Where(old => old.Size == 0 && !old.Unsent && now >= old.SentAt + EmptyListLife).ToList().ForEach(old => entries.Remove(old.Listener));
            }
        }

        public void SendAllAgain() => entries.Values.ToList().ForEach(MarkUnsent);

        /// <summary>Writes what the rate allows, and returns when it is next due.</summary>
        public double Send(double now, Channel channel)
        {
            if (unsent.Count == 0 || channel.Connection.Link.Outbox.Control.Length >= MaxWaiting)
            {
                return Loop.Never;
            }
            (allowance, allowanceAt) = (Math.Min(allowance + ((now - allowanceAt) * Rate), Rate), now);

            // Those that shrink go first, so that the relay's table is never over its limit on the way.
            unsent.Sort((a, b) => a.Growth != b.Growth ? a.Growth - b.Growth : string.CompareOrdinal(a.Listener, b.Listener));
            int count = 0;
            for (int room = Frame.MaxBody - 16; allowance > 0 && count < unsent.Count && (room -= unsent[count].Cost) >= 0; count++)
            {
                allowance -= unsent[count].Cost;
            }
            if (count > 0)
            {
                var frame = channel.Begin(FrameType.Hearing).Number((ulong)count);
                foreach (var entry in unsent.Take(count))
                {
                    frame.Text(entry.Listener).Number((ulong)entry.Speakers.Length);
                    Array.ForEach(entry.Speakers, speaker => frame.Text(speaker));
                    (entry.Unsent, entry.SentSize, entry.SentAt) = (false, entry.Size, now);
                }
                frame.End();
                unsent.RemoveRange(0, count);
            }
            return unsent.Count == 0 ? Loop.Never : now + 0.01;
        }

        private static int SizeOf(string name) => Encoding.UTF8.GetByteCount(name) + 8;

        private static int SizeOf(string listener, string[] speakers) => speakers.Length == 0 ? 0 : SizeOf(listener) + speakers.Sum(SizeOf);

        private void MarkUnsent(Entry entry)
        {
            if (!entry.Unsent)
            {
                entry.Unsent = true;
                unsent.Add(entry);
            }
        }

        private sealed class Entry
        {
            public readonly string Listener;
            public string[] Speakers = Array.Empty<string>();
            public int Size, SentSize;
            public double SentAt;
            public bool Unsent;

            public Entry(string listener) => Listener = listener;

            public int Growth => Size - SentSize;

            public int Cost => Math.Max(Size, SizeOf(Listener));
        }
    }
}
