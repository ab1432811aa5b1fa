using System;
using System.Collections.Generic;
using System.Text;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>
    /// The reliable messages that one member has yet to acknowledge. Senders take turns, so that one's backlog does not hold up another,
    /// and the news that a sender has left follows its last message.
    /// </summary>
    internal sealed class Mailbox : IReliableSource
    {
        private readonly Hub hub;
        private readonly HubMember to;
        private readonly Dictionary<ulong, Lane> lanes = new(); // by the sender's id, or 0 for the hub's notices
        private readonly Queue<Lane> turns = new(); // those with something to send
        private readonly Queue<Lane> sent = new(); // one for each unacknowledged message, in the order that they were finished
        private long bytes, sentBytes;

        public Mailbox(Hub hub, HubMember to) => (this.hub, this.to) = (hub, to);

        public bool AllSent => turns.Count == 0;

        public bool CanSend => !AllSent && sentBytes < ReliableQueue.MaxBehind;

        public bool IsBehind => bytes >= ReliableQueue.MaxBehind;

        public bool AwaitsAck => sent.Count > 0;

        public ulong Acknowledged { get; private set; }

        /// <summary>The cost of all that has ever been written.</summary>
        public long Taken { get; private set; }

        public bool Holds(HubMember sender) => lanes.ContainsKey(sender.Id);

        public bool Expects(ulong received) => received >= Acknowledged && received - Acknowledged <= (ulong)sent.Count;

        /// <summary>Takes over the caller's share of the message.</summary>
        public void Push(HubMember? sender, in DataHeader header, ReliableForwarder.Message message)
        {
            if (!lanes.TryGetValue(sender?.Id ?? 0, out var lane))
            {
                lanes[sender?.Id ?? 0] = lane = new Lane(sender);
            }
            if (!lane.HasUnsent)
            {
                turns.Enqueue(lane);
            }
            lane.Messages.Push((header, message));
            bytes += message.Cost;
        }

        /// <summary>The notice travels as a reliable message, so that it is not lost itself.</summary>
        public void ReportLoss(string sender) =>
            Push(null, new DataHeader { Notice = true }, new ReliableForwarder.Message(hub, PooledBytes.Copy(Encoding.UTF8.GetBytes(sender))));

        public int WritePart(ulong channel, int room, bool routeOnEveryPart, FrameWriter writer)
        {
            var lane = turns.Dequeue();
            var (header, message) = lane.Messages[lane.Sent];
            var rest = message.Payload.Slice(lane.Offset);
            var part = new DataFrame { Channel = channel, Header = header, More = rest.Length > room, Route = lane.Sender?.AsSender, Payload = rest.Slice(0, Math.Min(rest.Length, room)) };
            part.WriteTo(writer);
            (lane.Offset, Taken) = (part.More ? lane.Offset + room : 0, Taken + part.Cost);
            if (!part.More)
            {
                message.NoteTaken();
                lane.Sent++;
                sent.Enqueue(lane);
                sentBytes += message.Cost;
            }
            if (lane.HasUnsent)
            {
                turns.Enqueue(lane);
            }
            else if (lane.Sender is { HasLeft: true } gone)
            {
                WriteLeft(writer.Begin(FrameType.MemberLeft).Number(channel), gone);
            }
            return part.Cost;
        }

        public void Acknowledge(ulong received)
        {
            if (!Expects(received))
            {
                throw CulvertException.Protocol($"{received} messages were acknowledged, of {Acknowledged + (ulong)sent.Count} sent and after {Acknowledged}");
            }
            for (; Acknowledged < received; Acknowledged++)
            {
                var lane = sent.Dequeue();
                lane.Sent--;
                sentBytes -= lane.Messages[0].Message.Cost;
                Release(lane.Messages.Pop().Message);
                RemoveIfEmpty(lane);
            }
        }

        /// <summary>Goes back to what the member lacks, and introduces on its new channel the senders of that who have left.</summary>
        public void Resume(ulong received)
        {
            Acknowledge(received);
            var all = new List<Lane>(lanes.Values);
            Rewind();
            foreach (var lane in all)
            {
                (lane.Sent, lane.Offset) = (0, 0);
                turns.Enqueue(lane);
            }
            foreach (var lane in all)
            {
                if (lane.Superseded)
                {
                    DiscardUnsent(lane);
                    ReportLoss(lane.Sender!.Player);
                }
                else if (lane.Sender is { HasLeft: true } gone)
                {
                    to.Introduce(gone);
                }
            }
        }

        /// <summary>Tells the member that a sender has left, unless that has to wait for the sender's messages.</summary>
        public void NoteDeparture(HubMember sender)
        {
            if (to.Channel.IsOpen && lanes.GetValueOrDefault(sender.Id)?.HasUnsent != true)
            {
                WriteLeft(to.Channel.Begin(FrameType.MemberLeft), sender);
            }
        }

        /// <summary>Makes way for a new membership of a player who has left. It returns the old one, if messages of that were discarded.</summary>
        public HubMember? Forget(string player)
        {
            if (new List<Lane>(lanes.Values).Find(lane => lane.Sender?.Player == player && !lane.Superseded) is not { } lane)
            {
                return null;
            }
            lane.Superseded = true;
            if (!lane.HasUnsent)
            {
                return null;
            }
            DiscardUnsent(lane);
            NoteDeparture(lane.Sender!);
            return lane.Sender;
        }

        public void Clear()
        {
            foreach (var lane in lanes.Values)
            {
                while (lane.Messages.Count > 0)
                {
                    Release(lane.Messages.Pop().Message);
                }
            }
            lanes.Clear();
            Rewind();
        }

        private static void WriteLeft(FrameWriter frame, HubMember gone) => frame.Number(gone.Id).Text(gone.Absence!).End();

        private void Rewind()
        {
            turns.Clear();
            sent.Clear();
            sentBytes = 0;
        }

        private void DiscardUnsent(Lane lane)
        {
            for (int i = 0, count = lane.Messages.Count; i < count; i++)
            {
                var entry = lane.Messages.Pop();
                if (i < lane.Sent)
                {
                    lane.Messages.Push(entry);
                }
                else
                {
                    Release(entry.Message);
                }
            }
            for (int count = turns.Count; count > 0; count--)
            {
                if (turns.Dequeue() is var other && other != lane)
                {
                    turns.Enqueue(other);
                }
            }
            RemoveIfEmpty(lane);
        }

        private void RemoveIfEmpty(Lane lane)
        {
            if (lane.Messages.Count == 0)
            {
                lanes.Remove(lane.Sender?.Id ?? 0);
            }
        }

        private void Release(ReliableForwarder.Message message)
        {
            bytes -= message.Cost;
            message.Release();
        }

        private sealed class Lane
        {
            public Lane(HubMember? sender) => Sender = sender;

            public HubMember? Sender { get; }

            public Fifo<(DataHeader Header, ReliableForwarder.Message Message)> Messages { get; } = new();

            /// <summary>How many of them have gone.</summary>
            public int Sent { get; set; }

            /// <summary>How much of the next has.</summary>
            public int Offset { get; set; }

            /// <summary>Whether the sender's player has joined again, so that these can no longer be sent under its old id.</summary>
            public bool Superseded { get; set; }

            public bool HasUnsent => Sent < Messages.Count;
        }
    }
}
