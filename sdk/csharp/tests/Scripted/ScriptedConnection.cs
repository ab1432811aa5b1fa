using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;

namespace Culvert.Tests.Scripted
{
    /// <summary>A transport whose far end a test plays. It hides what the protocol leaves to each SDK.</summary>
    internal sealed class ScriptedConnection : ITransport
    {
        private const int MoreFlag = 4, CountedFlag = 16, LevelFlag = 64, DeliveryBits = 3, MaxPart = 16384, PartOverhead = 64;

        private readonly FakeNetwork network;
        private readonly Link link;
        private readonly Queue<byte[]> arrived = new();
        private readonly List<byte> ended = new();
        private ulong ping;

        public ScriptedConnection(FakeNetwork network, Link link) => (this.network, this.link) = (network, link);

        public string Name => "scripted";

        public bool IsOpen => true;

        public bool CanWrite => true;

        public bool Closed { get; private set; }

        public bool Silent { get; set; }

        public long[] Totals { get; } = new long[256];

        public void Write(ReadOnlyMemory<byte> written)
        {
            byte[] bytes = written.ToArray();
            for (int at = 0; at < bytes.Length && !Closed;)
            {
                byte type = bytes[at++];
                int size = (int)Script.ReadNumber(bytes, ref at);
                arrived.Enqueue(bytes.AsSpan(at, size).ToArray().Prepend(type).ToArray());
                at += size;
            }
        }

        public void Dispose() => Closed = true;

        public void Say(IReadOnlyList<string> words)
        {
            if (words[0] == "Ended")
            {
                ended.Add(Script.Encode(words.Skip(1))[0]);
            }
            Say(Script.Frame(words));
        }

        public void Say(byte[] bytes)
        {
            using (network.Loop.Enter())
            {
                link.Receive(bytes);
            }
        }

        public void Cut()
        {
            Closed = true;
            using (network.Loop.Enter())
            {
                link.Fail(CulvertException.Passing(Reasons.ConnectionLost, "cut"));
            }
        }

        public void AnswerPing()
        {
            if (ping > 0 && !Silent)
            {
                Say($"Pong {ping} {(long)(network.Now * 1e6)}".Split(' '));
                ping = 0;
            }
        }

        /// <summary>Sorts what the client has written. Each frame in the list is a type and a body.</summary>
        public void Receive(List<byte[]> frames)
        {
            while (arrived.TryDequeue(out byte[] frame))
            {
                int at = 1;
                ulong first = Script.ReadNumber(frame, ref at);
                switch (Script.Types.First(type => type.Value == frame[0]).Key)
                {
                    case "Ping":
                        ping = first;
                        break;
                    case "Credit" or "StreamCredit":
                        Totals[frame[0]] += (long)Script.ReadNumber(frame, ref at);
                        break;
                    case "Ack":
                        Totals[frame[0]] = (long)Script.ReadNumber(frame, ref at);
                        break;
                    case "Data" or "StreamData":
                        AddPart(frames, frame);
                        break;
                    case "Pong":
                    case "Leave" when Silent || ended.Contains(frame[1]):
                    case "StreamClose" when ended.Count > 0:
                    case "Close" when frame.AsSpan(1).StartsWith(Script.Encode(new[] { "\"left\"" })):
                        break;
                    default:
                        frames.Add(frame);
                        break;
                }
            }
        }

        // Joins a payload to the frame before, if it continues that. Channels and streams here take one byte.
        private void AddPart(List<byte[]> frames, byte[] frame)
        {
            bool isData = frame[0] == Script.Types["Data"];
            int at = isData ? 3 : 2;
            if (isData)
            {
                Script.ReadNumber(frame, ref at);
                _ = (frame[2] & CountedFlag) == 0 ? 0 : Script.ReadNumber(frame, ref at);
                _ = (frame[2] & LevelFlag) == 0 ? 0 : Script.ReadNumber(frame, ref at);
                int route = (int)Script.ReadNumber(frame, ref at);
                at += route;
            }
            Check.That(frame.Length - at <= MaxPart, $"a part has {frame.Length - at} bytes");
            Totals[frame[0]] += !isData || (frame[2] & DeliveryBits) == 0 ? frame.Length - at + PartOverhead : 0;
            byte[] last = frames.LastOrDefault();
            if (last == null || !last.AsSpan().StartsWith(frame.AsSpan(0, 2)) || (isData && last[2] != (frame[2] | MoreFlag)))
            {
                frames.Add(frame);
                return;
            }
            last[2] = isData ? frame[2] : last[2];
            frames[^1] = last.Concat(frame.Skip(at)).ToArray();
        }
    }
}
