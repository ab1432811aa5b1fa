using System;
using System.Collections.Generic;
using Culvert.Engine;
using static Culvert.Voice.VoiceFrame;

namespace Culvert.Voice
{
    internal enum StepAction
    {
        Silence,
        Decode,
        Repair,
        Conceal,
        Skip,
    }

    /// <summary>Counts of one speaker's frames.</summary>
    public struct VoiceStats
    {
        /// <summary>Those that were played as they were sent.</summary>
        public int Decoded { get; internal set; }

        /// <summary>Those that were lost, and played from the copy in the next.</summary>
        public int Repaired { get; internal set; }

        /// <summary>Those that the decoder had to make up.</summary>
        public int Concealed { get; internal set; }

        /// <summary>Those that were left out to shorten the delay.</summary>
        public int Skipped { get; internal set; }

        /// <summary>Those that came too late, too early, twice or to a full buffer, or were not voice.</summary>
        public int Dropped { get; internal set; }
    }

    /// <summary>One speaker's jitter buffer, by the rules of sdk/voice/buffer.go. It is handed the time, in samples on the listener's clock.</summary>
    internal sealed class JitterBuffer
    {
        private const int MaxWaiting = 256;

        // A frame this much later or earlier than its time is out of step. Once such frames have kept coming for so long, it is the buffer that is.
        private const int MaxLate = 120 * Millisecond, MaxEarly = 1000 * Millisecond, OutOfStepFor = 200 * Millisecond;

        // One stall is not worth a longer delay. A second within this time is. A loss is remembered for as long, and a transit for as long a silence.
        private const int Memory = 10_000 * Millisecond;
        private const int ConcealStep = 20 * Millisecond, MaxConcealed = 80 * Millisecond;

        // Within speech the delay changes by playing a hundredth faster or slower. Only well past a frame too much is one skipped.
        private const int StretchShare = 100, SkipExcess = 20 * Millisecond, SkipSpacing = 2;
        private const long Never = -1L << 60;

        private readonly PlayoutDelay delay = new();
        private readonly List<Waiting> waiting = new(); // by timestamp
        private VoiceStats stats;
        private PooledBytes playing;
        private long newest, next = Never, arrivedAt = Never, outOfStepSince = Never, stalledAt = Never;
        private int concealed, sinceSkip;
        private bool chasesStalls;

        // While frames are being lost and the sender adds repair, the delay is longer by the frame that carries it.
        private long lostAt = Never, repairAt = Never, repairLead;

        public ref VoiceStats Stats => ref stats;

        public bool Speaking { get; private set; }

        /// <summary>Whether every step will be silence until the next push.</summary>
        public bool IsIdle => !Speaking && waiting.Count == 0;

        /// <summary>The packet of the last step, until the next call.</summary>
        public ReadOnlySpan<byte> Packet => playing.Span;

        public void Push(long now, in VoiceFrame frame)
        {
            long at = newest + unchecked((int)(frame.Timestamp - (uint)newest));
            if (!IsInStep(now, at, frame.Start))
            {
                stats.Dropped++;
                return;
            }
            int place = waiting.Count;
            while (place > 0 && waiting[place - 1].At >= at)
            {
                place--;
            }
            delay.Add(now - at);
            (arrivedAt, newest) = (now, at);
            (repairAt, repairLead) = frame.HasRepair ? (now, frame.Samples) : (repairAt, repairLead);
            if ((place < waiting.Count && waiting[place].At == at) || at <= next - Shortest || waiting.Count == MaxWaiting)
            {
                stats.Dropped++;
                return;
            }
            waiting.Insert(place, new Waiting
            {
                At = at,
                Samples = frame.Samples,
                Start = frame.Start,
                End = frame.End,
                HasRepair = frame.HasRepair,
                Packet = PooledBytes.Copy(frame.Packet),
            });
        }

        /// <summary>Returns the step that begins now: how much audio its action gives, and how long that must be resampled to last.</summary>
        public (StepAction Action, int Samples, int Play) Pull(long now)
        {
            playing.Release();
            while (waiting.Count > 0 && waiting[0].At <= next - Shortest)
            {
                DropFirst();
            }
            long gap = waiting.Count > 0 ? waiting[0].At - next : Longest + 1;
            Speaking &= gap < Shortest || (concealed < MaxConcealed && !(waiting.Count > 0 && waiting[0].Start));
            if (Speaking)
            {
                return gap >= Shortest ? Fill(now, gap) : Decode(now);
            }

            // A silence can be any length, so this is where the delay changes at once. Speech that has broken off goes on from the present.
            while (waiting.Count > 1 && !waiting[0].Start && waiting[1].At + Target(now) <= now)
            {
                DropFirst();
            }
            long wait = waiting.Count == 0 ? Shortest : Math.Min(waiting[0].At + Target(now) - now, Shortest);
            return wait > 0 ? (StepAction.Silence, (int)wait, (int)wait) : Decode(now);
        }

        // It starts afresh where a frame shows that the sender's clock or the path has changed.
        private bool IsInStep(long now, long at, bool start)
        {
            if (delay.IsEmpty || now - arrivedAt > Memory)
            {
                return Restart();
            }
            long late = now - at - Target(now);
            if (late is >= -MaxEarly and <= MaxLate)
            {
                outOfStepSince = Never;
                return true;
            }
            if (outOfStepSince == Never)
            {
                (outOfStepSince, chasesStalls, stalledAt) = (now, now - stalledAt <= Memory, now);
            }
            bool stalled = late is > 0 and <= PlayoutDelay.MaxJitter;
            return (now - outOfStepSince >= OutOfStepFor && !(stalled && chasesStalls)) || (start && !stalled) ? Restart() : stalled && (chasesStalls || start);
        }

        private bool Restart()
        {
            delay.Forget();
            while (waiting.Count > 0)
            {
                DropFirst();
            }
            (Speaking, next, outOfStepSince) = (false, Never, Never);
            return true;
        }

        private long Target(long now) => delay.Target + (now - lostAt <= Memory && now - repairAt <= Memory ? repairLead : 0);

        private void DropFirst()
        {
            waiting[0].Packet.Release();
            waiting.RemoveAt(0);
            stats.Dropped++;
        }

        private (StepAction, int, int) Decode(long now)
        {
            var frame = waiting[0];
            waiting.RemoveAt(0);
            (playing, Speaking, next, concealed) = (frame.Packet, !frame.End, frame.At + frame.Samples, 0);
            long excess = now - frame.At - Target(now);
            if (excess >= frame.Samples + SkipExcess && sinceSkip >= SkipSpacing && Speaking && waiting.Count > 0 && waiting[0].At == next)
            {
                (stats.Skipped, sinceSkip) = (stats.Skipped + 1, 0);
                return (StepAction.Skip, frame.Samples, 0);
            }
            (stats.Decoded, sinceSkip) = (stats.Decoded + 1, Math.Min(sinceSkip + 1, SkipSpacing));
            int stretch = Math.Abs(excess) > Millisecond ? -Math.Sign(excess) * (frame.Samples / StretchShare) : 0;
            return (StepAction.Decode, frame.Samples, frame.Samples + stretch);
        }

        // It stands in for a frame that has not come.
        private (StepAction, int, int) Fill(long now, long gap)
        {
            bool early = now - next < Target(now) - (ConcealStep / 2); // then it may yet come, and waiting lengthens the delay as it should
            lostAt = waiting.Count > 0 ? now : lostAt; // or else the speaker may only have stopped
            if (waiting.Count > 0 && waiting[0].HasRepair && gap == waiting[0].Samples)
            {
                (playing, next, concealed) = (PooledBytes.Copy(waiting[0].Packet.Span), next + gap, 0);
                stats.Repaired++;
                return (StepAction.Repair, (int)gap, (int)gap);
            }
            int samples = (int)Math.Min(gap / Shortest * Shortest, ConcealStep);
            (next, concealed) = (early ? next : next + samples, concealed + samples);
            stats.Concealed++;
            return (StepAction.Conceal, samples, samples);
        }

        private struct Waiting
        {
            public long At;
            public int Samples;
            public bool Start, End, HasRepair;
            public PooledBytes Packet;
        }
    }
}
