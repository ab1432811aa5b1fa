using System;
using System.Text;

namespace Culvert.Wire
{
    /// <summary>A reusable buffer to which frames, or the fields of a route, are appended.</summary>
    internal sealed class FrameWriter
    {
        private const int LengthRoom = 3, MaxDetailLength = 512;

        private byte[] buffer = new byte[256];
        private int bodyAt;

        public int Length { get; private set; }

        public ReadOnlyMemory<byte> Memory => new(buffer, 0, Length);

        public ReadOnlySpan<byte> Span => new(buffer, 0, Length);

        public void Clear() => Length = 0;

        public FrameWriter Begin(FrameType type)
        {
            Extend(1 + LengthRoom)[0] = (byte)type;
            bodyAt = Length;
            return this;
        }

        /// <summary>Writes the frame's length, and closes up the room that it did not need.</summary>
        public void End()
        {
            int size = Length - bodyAt;
            Length = bodyAt - LengthRoom;
            Number((ulong)size);
            Buffer.BlockCopy(buffer, bodyAt, buffer, Length, size);
            Length += size;
        }

        public FrameWriter Number(ulong value)
        {
            for (; value >= 0x80; value >>= 7)
            {
                Extend(1)[0] = (byte)(value | 0x80);
            }
            Extend(1)[0] = (byte)value;
            return this;
        }

        public FrameWriter Flags(bool first, bool second = false) => Number((first ? 1UL : 0) | (second ? 2UL : 0));

        public FrameWriter Raw(ReadOnlySpan<byte> bytes)
        {
            bytes.CopyTo(Extend(bytes.Length));
            return this;
        }

        public FrameWriter Bytes(ReadOnlySpan<byte> bytes) => Number((ulong)bytes.Length).Raw(bytes);

        public FrameWriter Text(string text) => Bytes(Encoding.UTF8.GetBytes(text));

        public FrameWriter Cause(CulvertException cause) => Text(cause.Reason).Flags(cause.Temporary)
            .Number((ulong)cause.RetryAfter.TotalMilliseconds).Text(cause.Detail.Substring(0, Math.Min(cause.Detail.Length, MaxDetailLength)));

        /// <summary>Adds bytes for the caller to fill.</summary>
        public Span<byte> Extend(int count)
        {
            if (Length + count > buffer.Length)
            {
                Array.Resize(ref buffer, Math.Max(Length + count, 2 * buffer.Length));
            }
            Length += count;
            return buffer.AsSpan(Length - count, count);
        }
    }
}
