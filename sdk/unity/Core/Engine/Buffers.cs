using System;
using System.Buffers;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>Bytes in a pooled array, with one owner, who releases them. The default value is empty.</summary>
    internal struct PooledBytes
    {
        // The shared pool keeps too few arrays of a size for a frame's worth of voice.
        private static readonly ArrayPool<byte> Pool = ArrayPool<byte>.Create(Frame.MaxReliable, 256);

        private byte[]? array;

        public int Length { get; private set; }

        public readonly ReadOnlySpan<byte> Span => new(array, 0, Length);

        public static PooledBytes Copy(ReadOnlySpan<byte> bytes)
        {
            var copy = default(PooledBytes);
            copy.Append(bytes);
            return copy;
        }

        public void Append(ReadOnlySpan<byte> bytes)
        {
            int length = Length + bytes.Length;
            if (length > (array?.Length ?? 0))
            {
                byte[] grown = Pool.Rent(length);
                Span.CopyTo(grown);
                Release();
                array = grown;
            }
            bytes.CopyTo(array.AsSpan(length - bytes.Length));
            Length = length;
        }

        /// <summary>Hands the bytes to a new owner.</summary>
        public PooledBytes Take()
        {
            var taken = this;
            this = default;
            return taken;
        }

        public void Release()
        {
            if (array != null)
            {
                Pool.Return(array);
            }
            this = default;
        }
    }

    /// <summary>Pooled bytes with several owners. The last to release them returns them.</summary>
    internal sealed class SharedBytes
    {
        private PooledBytes bytes;
        private int owners = 1;

        public SharedBytes(PooledBytes bytes) => this.bytes = bytes;

        public ReadOnlySpan<byte> Span => bytes.Span;

        public int Cost => bytes.Length + Frame.PartOverhead;

        public SharedBytes Share()
        {
            owners++;
            return this;
        }

        public void Release()
        {
            if (--owners == 0)
            {
                bytes.Release();
            }
        }
    }

    /// <summary>Bytes that wait in order, in pooled chunks. Its user bounds it.</summary>
    internal sealed class ByteQueue
    {
        private readonly Fifo<PooledBytes> chunks = new();
        private int offset;

        public int Length { get; private set; }

        public void Write(ReadOnlySpan<byte> bytes)
        {
            for (Length += bytes.Length; !bytes.IsEmpty;)
            {
                if (chunks.Count == 0 || chunks[chunks.Count - 1].Length == Frame.MaxPart)
                {
                    chunks.Push(default);
                }
                ref var last = ref chunks[chunks.Count - 1];
                int count = Math.Min(bytes.Length, Frame.MaxPart - last.Length);
                last.Append(bytes.Slice(0, count));
                bytes = bytes.Slice(count);
            }
        }

        public int Read(Span<byte> into)
        {
            int read = 0;
            while (read < into.Length && chunks.Count > 0)
            {
                int count = Math.Min(into.Length - read, chunks[0].Length - offset);
                chunks[0].Span.Slice(offset, count).CopyTo(into.Slice(read));
                read += count;
                if ((offset += count) == chunks[0].Length)
                {
                    chunks.Pop().Release();
                    offset = 0;
                }
            }
            Length -= read;
            return read;
        }

        public void Clear()
        {
            while (chunks.Count > 0)
            {
                chunks.Pop().Release();
            }
            (offset, Length) = (0, 0);
        }
    }
}
