using System;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>
    /// The reliable messages of one membership that the other end lacks. With resumption it keeps each until that is acknowledged,
    /// and outlives its channel. Its user bounds what waits.
    /// </summary>
    internal sealed class ReliableQueue : IReliableSource
    {
        /// <summary>How much may be unacknowledged.</summary>
        public const int MaxBehind = 4 << 20;

        private readonly Fifo<Message> messages = new();
        private readonly bool keeps;
        private int sent, offset; // how many of them have gone, and how much of the next
        private ulong acknowledged;

        public ReliableQueue(bool keeps) => this.keeps = keeps;

        /// <summary>The cost of the messages that have yet to go.</summary>
        public int WaitingBytes { get; private set; }

        public int UnacknowledgedBytes { get; private set; }

        public bool AllSent => sent == messages.Count;

        public bool CanSend => !AllSent && UnacknowledgedBytes < MaxBehind;

        /// <summary>Queues a message, and takes over the caller's share of its payload.</summary>
        public void Push(in DataHeader header, ReadOnlySpan<byte> route, SharedBytes payload)
        {
            messages.Push(new Message { Header = header, Route = route.ToArray(), Payload = payload });
            WaitingBytes += payload.Cost;
        }

        public int WritePart(ulong channel, int room, bool routeOnEveryPart, FrameWriter writer)
        {
            var message = messages[sent];
            var rest = message.Payload.Span.Slice(offset);
            int size = Math.Min(rest.Length, room);
            byte[]? route = offset == 0 || routeOnEveryPart ? message.Route : null;
            new DataFrame { Channel = channel, Header = message.Header, More = size < rest.Length, Route = route, Payload = rest.Slice(0, size) }
                .WriteTo(writer);
            offset += size;
            if (size == rest.Length)
            {
                (sent, offset) = (sent + 1, 0);
                WaitingBytes -= message.Payload.Cost;
                UnacknowledgedBytes += message.Payload.Cost;
                if (!keeps)
                {
                    Acknowledge(acknowledged + 1);
                }
            }
            return size + Frame.PartOverhead;
        }

        /// <summary>Frees the messages that the other end has received, counted from the start of the membership.</summary>
        public void Acknowledge(ulong received)
        {
            if (received < acknowledged || received - acknowledged > (ulong)sent)
            {
                throw CulvertException.Protocol($"{received} messages were acknowledged, of {acknowledged + (ulong)sent} sent and after {acknowledged}");
            }
            for (; acknowledged < received; acknowledged++, sent--)
            {
                var payload = messages.Pop().Payload;
                UnacknowledgedBytes -= payload.Cost;
                payload.Release();
            }
        }

        /// <summary>Goes back to what the other end lacks. It has so many messages, and some bytes of the next.</summary>
        public void Resume(ulong received, ulong bytesOfNext)
        {
            Acknowledge(received);
            if (bytesOfNext > 0 && (messages.Count == 0 || bytesOfNext >= (ulong)messages[0].Payload.Span.Length))
            {
                throw CulvertException.Protocol($"the other end claims {bytesOfNext} bytes of a message that has fewer");
            }
            (WaitingBytes, UnacknowledgedBytes, sent, offset) = (WaitingBytes + UnacknowledgedBytes, 0, 0, (int)bytesOfNext);
        }

        public void Clear()
        {
            while (messages.Count > 0)
            {
                messages.Pop().Payload.Release();
            }
            (WaitingBytes, UnacknowledgedBytes, sent, offset) = (0, 0, 0, 0);
        }

        private struct Message
        {
            public DataHeader Header;
            public byte[] Route;
            public SharedBytes Payload;
        }
    }
}
