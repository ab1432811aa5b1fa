using System;
using System.IO;

namespace Culvert.Files
{
    /// <summary>What has lately been read of one version of a file, so that uploads which go together do not each read it.</summary>
    internal sealed class RecentChunks
    {
        private readonly (long Offset, int Count, byte[]? Data)[] chunks;

        public RecentChunks(int count) => chunks = new (long, int, byte[]?)[count];

        /// <summary>Copies bytes from an offset, up to the end of their chunk. It gives 0 at the end of the file.</summary>
        public int Read(Stream from, long offset, byte[] into)
        {
            lock (chunks)
            {
                ref var chunk = ref chunks[offset / FileWire.ChunkSize % chunks.Length];
                chunk.Data ??= new byte[FileWire.ChunkSize];
                if (chunk.Count == 0 || chunk.Offset != offset)
                {
                    (chunk.Offset, chunk.Count) = (offset, 0);
                    lock (from)
                    {
                        from.Position = offset;
                        chunk.Count = from.Read(chunk.Data, 0, FileWire.ChunkSize - (int)(offset % FileWire.ChunkSize));
                    }
                }
                Array.Copy(chunk.Data, into, chunk.Count);
                return chunk.Count;
            }
        }
    }
}
