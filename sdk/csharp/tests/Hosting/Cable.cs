using System;
using System.Collections.Generic;
using Culvert.Engine;

namespace Culvert.Tests.Hosting
{
    /// <summary>One direction of a connection on a fake clock.</summary>
    internal sealed class Cable : ITransport, IStateMachine
    {
        private const double Latency = 0.01;

        private readonly Loop loop;
        private readonly Queue<(double At, byte[] Bytes)> flying = new();
        private double freeAt;

        public Cable(Loop loop, Link to)
        {
            (this.loop, To) = (loop, to);
            loop.Add(this);
        }

        public Link To { get; set; }

        public double BytesPerSecond { get; set; } = 4 << 20;

        /// <summary>Changes each write on its way.</summary>
        public Func<byte[], byte[]> Alter { get; set; } = bytes => bytes;

        public string Name => "cable";

        public bool IsOpen => true;

        public bool CanWrite => true;

        public bool Finished => To.Finished;

        public void Write(ReadOnlyMemory<byte> bytes)
        {
            freeAt = Math.Max(freeAt, loop.Now) + (bytes.Length / BytesPerSecond);
            flying.Enqueue((freeAt + Latency, Alter(bytes.ToArray())));
            loop.Changed();
        }

        public void Dispose()
        {
            flying.Enqueue((Math.Max(freeAt, loop.Now) + Latency, null));
            loop.Changed();
        }

        /// <summary>Delivers half of the next write and loses all after it. The far end hears of that after a delay.</summary>
        public void Cut(double noticedAfter)
        {
            if (flying.TryDequeue(out var next) && next.Bytes != null)
            {
                To.Receive(next.Bytes.AsSpan(0, next.Bytes.Length / 2));
            }
            flying.Clear();
            flying.Enqueue((loop.Now + noticedAfter, null));
        }

        public double Step(double now)
        {
            while (flying.Count > 0 && flying.Peek().At <= now)
            {
                if (flying.Dequeue().Bytes is { } bytes)
                {
                    To.Receive(bytes);
                }
                else
                {
                    To.Fail(CulvertException.Passing(Reasons.ConnectionLost, "the cable has ended"));
                }
                loop.Changed();
            }
            return flying.Count > 0 ? flying.Peek().At : Loop.Never;
        }
    }
}
