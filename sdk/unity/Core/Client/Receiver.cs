using System;
using System.Text;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>Turns one channel's Data into messages, and returns credit as the game takes them.</summary>
    internal sealed class Receiver
    {
        /// <summary>The reliable data that may be on its way to one pipe.</summary>
        public const int Window = 512 << 10;

        private const string Lost = "reliable messages from that member were lost: too many waited, or for too long";

        // A datagram can overtake the news of its sender's join. It is held for that news, but not for long.
        private const int MaxEarly = 256;
        private const double MaxEarlyWait = 0.4;

        private readonly Membership membership;
        private readonly Channel channel;
        private readonly Fifo<Unreliable> early = new();
        private int owed; // credit not yet returned
        private long repaidAt; // how much the game had taken when it last was

        public Receiver(Membership membership, Channel channel) => (this.membership, this.channel, repaidAt) = (membership, channel, membership.Inbox.Taken);

        private Drops Drops => channel.Connection.Drops;

        public void OnData(in DataFrame data)
        {
            if (data.Header.Delivery == Delivery.Reliable)
            {
                OnReliable(data);
                Repay();
                return;
            }
            if (data.Header.Counted)
            {
                throw CulvertException.Protocol("only a client sends counted unreliable data");
            }
            var message = new Unreliable { Header = data.Header, From = new FrameReader(data.Route).Number(), At = membership.Loop.Now };
            if (!data.Header.Large)
            {
                message.Payload = PooledBytes.Copy(data.Payload);
            }
            else if (channel.ByNumber(message.From)?.Large.Add(data, out message.Payload) != true)
            {
                return; // parts come in the stream, so their sender is known unless it has left
            }
            OnUnreliable(message);
        }

        /// <summary>
        /// Returns credit: all of it, or only what the game has read if it is behind. Unfinished messages do not count against it, or
        /// several large ones could use up the window with none able to finish.
        /// </summary>
        public void Repay()
        {
            // The relay judges a receiver by its credit, so that must follow the game's reading closely.
            var (amount, lump) = membership.Inbox.IsFull ? ((int)Math.Min(owed, membership.Inbox.Taken - repaidAt), Frame.MinWindow) : (owed, Window / 16);
            if (amount >= lump)
            {
                channel.Begin(FrameType.Credit).Number((ulong)amount).End();
                (owed, repaidAt) = (owed - amount, membership.Inbox.Taken);
            }
        }

        public void RetryEarly()
        {
            for (int count = early.Count; count > 0; count--)
            {
                var message = early.Pop();
                if (membership.Loop.Now - message.At <= MaxEarlyWait)
                {
                    OnUnreliable(message);
                }
                else
                {
                    Discard(message, Drop.Stale);
                }
            }
        }

        private void OnReliable(in DataFrame part)
        {
            if (!channel.IsLive || (owed += part.Cost) > Window)
            {
                throw CulvertException.Protocol("reliable data came before Joined, or without credit");
            }
            if (part.Header.Notice && !part.Header.Counted)
            {
                Acknowledge();
                membership.ReportGap(Names.Printable(Encoding.UTF8.GetString(part.Payload)), Lost);
                return;
            }
            var from = channel.ById(new FrameReader(part.Route).Number()) ?? throw CulvertException.Protocol("reliable data came before its sender's join");
            if (from.Contact.Parts.Length + part.Payload.Length > Frame.MaxReliable)
            {
                throw CulvertException.Protocol($"a reliable message is over {Frame.MaxReliable} bytes");
            }
            from.Contact.Parts.Append(part.Payload);
            if (part.More)
            {
                return;
            }
            Acknowledge();
            var payload = from.Contact.Parts.Take();
            if (IsForTheGame(from, part.Header))
            {
                Deliver(from, default, payload);
            }
            else
            {
                payload.Release();
            }
        }

        private void Acknowledge()
        {
            if (channel.Resumes)
            {
                channel.Out.Acknowledge(membership.Loop.Now, ++membership.Received, 0);
            }
        }

        // It takes a whole message's number, and reports any gap that this shows. Repeats and Syncs are not for the game.
        private bool IsForTheGame(Peer from, in DataHeader header)
        {
            if (!channel.Resumes || (header.Sequence == 0 && !header.Notice))
            {
                return true;
            }
            if (!header.Notice && from.Contact.IsRepeat(header.Sequence))
            {
                return false;
            }
            bool filtering = membership.Roster.Filters(from);
            if (header.Notice ? from.Contact.OnSync(header.Broadcasts, header.Sequence, filtering) : from.Contact.OnMessage(header.Sequence, filtering))
            {
                membership.ReportGap(from.Player, Lost);
            }
            return !header.Notice;
        }

        private void OnUnreliable(in Unreliable message)
        {
            bool sequenced = message.Header.Delivery == Delivery.Sequenced;
            if (!channel.IsLive || (channel.ByNumber(message.From) == null && channel.MayIntroduce(message.From)))
            {
                if (early.Count == MaxEarly)
                {
                    Discard(early.Pop(), Drop.Backlog);
                }
                early.Push(message);
            }
            else if (channel.ByNumber(message.From) is not { } from)
            {
                Discard(message, Drop.PipeClosed);
            }
            else if (sequenced && message.Header.Sequence <= from.LastSequenced)
            {
                Discard(message, Drop.Superseded);
            }
            else
            {
                from.LastSequenced = sequenced ? message.Header.Sequence : from.LastSequenced;
                Deliver(from, message.Header, message.Payload);
            }
        }

        // It filters blocked senders too, for what was on its way before the relay heard of the block.
        private void Deliver(Peer from, in DataHeader header, PooledBytes payload)
        {
            if (membership.Blocked.Contains(from.Player))
            {
                Drops.Add(Drop.Blocked);
                payload.Release();
                return;
            }
            var message = new Arrival { Kind = EventKind.Message, From = from.Player, Sender = from, Delivery = header.Delivery, Sequence = header.Sequence, Data = payload };
            for (int dropped = membership.Inbox.Push(message); dropped > 0; dropped--)
            {
                Drops.Add(Drop.Backlog);
            }
        }

        private void Discard(Unreliable message, Drop reason)
        {
            Drops.Add(reason);
            message.Payload.Release();
        }

        private struct Unreliable
        {
            public DataHeader Header;
            public ulong From;
            public double At;
            public PooledBytes Payload;
        }
    }
}
