using System;
using System.IO;
using System.Security.Cryptography;
using System.Threading;

namespace Culvert.Files
{
    /// <summary>A SHA-256 that is fed in parts.</summary>
    internal sealed class Hasher : IDisposable
    {
        // The factory methods look classes up by name, which Unity's linker can break.
        private readonly SHA256Managed hash = new();

        public void Add(ArraySegment<byte> bytes) => hash.TransformBlock(bytes.Array, bytes.Offset, bytes.Count, null, 0);

        /// <summary>Adds the rest of a file.</summary>
        public void Add(Stream file, CancellationToken cancel)
        {
            byte[] chunk = new byte[FileWire.ChunkSize];
            while (file.Read(chunk, 0, chunk.Length) is > 0 and int count)
            {
                cancel.ThrowIfCancellationRequested();
                Add(new ArraySegment<byte>(chunk, 0, count));
            }
        }

        public byte[] Finish()
        {
            hash.TransformFinalBlock(Array.Empty<byte>(), 0, 0);
            return hash.Hash;
        }

        public void Dispose() => hash.Dispose();
    }
}
