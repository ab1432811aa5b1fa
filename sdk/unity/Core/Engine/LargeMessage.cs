using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>Joins the parts of one sender's large unreliable and sequenced messages.</summary>
    internal sealed class LargeMessage
    {
        private DataHeader header;
        private PooledBytes payload;
        private bool open, tooLarge;

        /// <summary>A part of another message discards an unfinished one, which its sender has given up.</summary>
        public bool Continues(in DataHeader part) =>
            open && part.Delivery == header.Delivery && part.Sequence == header.Sequence && part.Counted == header.Counted;

        /// <summary>Takes a part. With the last, it hands over the whole message, unless that is over the limit.</summary>
        public bool Add(in DataFrame part, out PooledBytes whole)
        {
            if (!Continues(part.Header))
            {
                Clear();
                header = part.Header;
            }
            tooLarge |= payload.Length + part.Payload.Length > Frame.MaxUnreliable;
            if (tooLarge)
            {
                payload.Release();
            }
            else
            {
                payload.Append(part.Payload);
            }
            open = part.More;
            whole = open ? default : payload.Take();
            return !open && !tooLarge;
        }

        public void Clear()
        {
            payload.Release();
            (open, tooLarge) = (false, false);
        }
    }
}
