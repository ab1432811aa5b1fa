using System;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>The protocol's side of a <see cref="PipeStream"/>. The loop's lock guards it.</summary>
    internal sealed class ByteStream
    {
        // The most that waits to be read, and the most that waits to be sent.
        private const int Window = 1 << 20, Backlog = 256 << 10;

        private readonly ulong id;
        private readonly SendStream outgoing;
        private readonly ByteQueue incoming = new();
        private int uncredited; // the cost of what has come and not been credited
        private bool accepted, gotEnd, sentEnd, closed;
        private CulvertException? error; // why nothing more will come or go

        public ByteStream(Channel channel, ulong id, string player, string label)
        {
            (Channel, this.id, Player, Label) = (channel, id, player, label);
            outgoing = channel.Connection.Link.Outbox.OpenStream(id);
        }

        public Channel Channel { get; }

        public Loop Loop => Channel.Connection.Loop;

        public string Player { get; }

        public string Label { get; }

        /// <summary>Whether this member will write no more.</summary>
        public bool IsWritten => closed || sentEnd;

        /// <summary>Whether its last frame has gone.</summary>
        public bool IsFlushed => outgoing.Finished;

        private bool IsOurs => id % 2 == 1;

        /// <summary>Whether the other member has taken it. It throws if that never will be.</summary>
        public bool IsAccepted() => accepted || (error == null ? false : throw error.Copy());

        public void Accept()
        {
            if (error == null && !accepted)
            {
                Channel.Connection.Begin(FrameType.StreamAccept).Number(id).End();
                Start();
            }
            CheckOpen();
        }

        /// <summary>Reads what has come, unless that is nothing yet. It gives 0 only after all that the other member wrote.</summary>
        public bool TryRead(Span<byte> into, out int count)
        {
            count = incoming.Read(into);
            Repay();
            if (count > 0 || into.IsEmpty || (gotEnd && !closed))
            {
                return true;
            }
            CheckOpen();
            return false;
        }

        /// <summary>Queues as much as there is room for, and returns how much that was.</summary>
        public int Write(ReadOnlySpan<byte> bytes)
        {
            CheckOpen();
            int count = sentEnd ? throw new CulvertException(Reasons.StreamClosed, "CloseWrite has been called") : Math.Min(bytes.Length, Backlog - outgoing.Data.Length);
            if (count > 0)
            {
                outgoing.Data.Write(bytes.Slice(0, count));
                Loop.Changed();
            }
            return count;
        }

        public bool Share(string content, long offset) =>
            Channel.Connection.Can(Capabilities.Sharing) && Channel.Connection.Link.Outbox.Sharers.Add(outgoing, Loop.Now, (Channel.Id, content), offset);

        public void CloseWrite()
        {
            CheckOpen();
            sentEnd = true;
            outgoing.End();
        }

        /// <summary>Ends it both ways. With no refusal, what was written is still delivered. Closing an offer refuses it.</summary>
        public void Close(string? refusal = null)
        {
            if (closed)
            {
                return;
            }
            if (error == null && uncredited > 0)
            {
                Grant(uncredited);
            }
            (closed, error) = (true, new CulvertException(Reasons.StreamClosed, "this member has closed the stream"));
            incoming.Clear();
            bool delivers = accepted && refusal == null;
            if (delivers)
            {
                outgoing.End();
            }
            else
            {
                outgoing.Discard();
            }
            outgoing.Close(new CulvertException(delivers ? Reasons.StreamClosed : Reasons.Refused, refusal ?? ""));
            Loop.Changed();
        }

        /// <summary>Ends it for the other side's reason, and answers that. What has come can still be read.</summary>
        public void Fail(CulvertException cause)
        {
            error ??= cause;
            outgoing.Discard();
            outgoing.Close(new CulvertException(Reasons.StreamClosed));
        }

        /// <summary>Takes a frame whose stream has been read.</summary>
        public void Handle(FrameType type, FrameReader reader)
        {
            int cost = reader.Rest.Length + Frame.PartOverhead;
            switch (type)
            {
                case FrameType.StreamClose:
                    Fail(reader.Cause());
                    break;
                case FrameType.StreamCredit:
                    outgoing.Credit.Grant(reader.Number());
                    break;
                case FrameType.StreamData when closed && !IsFlushed:
                    Grant(cost); // the other's close may be behind this, as ours is behind our data
                    break;
                case var _ when error != null:
                    break;
                case FrameType.StreamAccept when IsOurs && !accepted:
                    Start();
                    break;
                case FrameType.StreamEnd when accepted && !gotEnd:
                    gotEnd = true;
                    break;
                case FrameType.StreamData when accepted && !gotEnd && uncredited + cost <= Window:
                    incoming.Write(reader.Rest);
                    uncredited += cost;
                    Repay();
                    break;
                default:
                    throw CulvertException.Protocol($"{type} is out of place in stream {id}, or had no credit");
            }
        }

        private void CheckOpen()
        {
            if (error != null || !accepted)
            {
                throw error?.Copy() ?? new(Reasons.NotPermitted, "the stream has not been accepted: call Accept first");
            }
        }

        private void Start()
        {
            accepted = true;
            Grant(Window);
        }

        private void Repay()
        {
            int owed = uncredited - incoming.Length;
            if (owed >= Window / 8 && error == null)
            {
                Grant(owed);
                uncredited -= owed;
            }
        }

        private void Grant(int credit) => Channel.Connection.Begin(FrameType.StreamCredit).Number(id).Number((ulong)credit).End();
    }
}
