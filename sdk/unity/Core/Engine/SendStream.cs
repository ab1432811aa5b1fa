using System;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>The outgoing half of one byte stream, which the other end already knows of.</summary>
    internal sealed class SendStream
    {
        private bool ended, endIsDue;
        private CulvertException? closeIsDue;

        public SendStream(ulong id) => Id = id;

        public ulong Id { get; }

        /// <summary>What has yet to go. Its writer bounds it, and adds nothing after <see cref="End"/> or <see cref="Close"/>.</summary>
        public ByteQueue Data { get; } = new();

        public Credit Credit { get; } = new();

        /// <summary>Whether its last frame has gone.</summary>
        public bool Finished { get; private set; }

        /// <summary>Whether all its data has gone, and no more will come.</summary>
        public bool Drained => ended && Data.Length == 0;

        public bool HasFrame => Data.Length > 0 ? Credit.Usable : endIsDue || closeIsDue != null;

        public void End() => (endIsDue, ended) = (endIsDue || !ended, true);

        /// <summary>Drops what has yet to go. An end after missing data would pass for a whole stream, so that goes too.</summary>
        public void Discard()
        {
            (endIsDue, ended) = (endIsDue && Data.Length == 0, true);
            Data.Clear();
        }

        /// <summary>Queues the last frame, behind any data. The first cause stands.</summary>
        public void Close(CulvertException cause) => closeIsDue = Finished ? null : closeIsDue ?? cause;

        /// <summary>Sends nothing more, since the other end has closed the stream.</summary>
        public void Abandon()
        {
            Data.Clear();
            (ended, endIsDue, closeIsDue, Finished) = (true, false, null, true);
        }

        public void WriteFrame(long budget, FrameWriter writer)
        {
            if (Data.Length > 0)
            {
                int size = Data.Read(writer.Begin(FrameType.StreamData).Number(Id).Extend(Math.Min(Data.Length, Credit.Room(budget))));
                writer.End();
                Credit.Spend(size + Frame.PartOverhead);
            }
            else if (endIsDue)
            {
                writer.Begin(FrameType.StreamEnd).Number(Id).End();
                endIsDue = false;
            }
            else if (closeIsDue != null)
            {
                writer.Begin(FrameType.StreamClose).Number(Id).Cause(closeIsDue).End();
                (closeIsDue, Finished) = (null, true);
            }
        }
    }
}
