using System;
using System.Diagnostics.CodeAnalysis;
using System.IO;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Files;
using Culvert.Net;

namespace Culvert
{
    /// <summary>A file to send. Members that it is sent to at the same time share one upload, and it is hashed once while it stays the same.</summary>
    [SuppressMessage("Design", "CA1001", Justification = "A semaphore holds nothing until its wait handle is asked for.")]
    public sealed class FileSource
    {
        // This leaves a few of a connection's 64 streams to the game.
        private const int MaxUploads = 56;

        private readonly string path = "";
        private readonly Stream? stream;
        private readonly byte[] metadata;
        private readonly SemaphoreSlim hashing = new(1);
        private FileVersion? latest;

        /// <summary>Names a file on disk, which is not opened yet. The receiver calls it by the path's last element, unless a name is given.</summary>
        /// <exception cref="CulvertException">The name or the metadata is too large.</exception>
        public FileSource(string path, string? name = null, ReadOnlyMemory<byte> metadata = default)
            : this(name ?? Path.GetFileName(path), metadata) => this.path = Path.GetFullPath(path);

        /// <summary>Takes all of a stream that can seek. Leave it alone until the sending has ended, and then dispose it.</summary>
        /// <exception cref="CulvertException">The name or the metadata is too large.</exception>
        public FileSource(Stream stream, string name, ReadOnlyMemory<byte> metadata = default)
            : this(name, metadata) => this.stream = stream.CanRead && stream.CanSeek
                ? stream
                : throw new ArgumentException("A file is read twice, so its stream must seek: copy it to a MemoryStream or a file.", nameof(stream));

        private FileSource(string name, ReadOnlyMemory<byte> metadata)
        {
            Name = string.IsNullOrEmpty(name) ? throw new ArgumentException("The file has no name: give one, and pack a folder into an archive.", nameof(name)) : name;
            this.metadata = Encoding.UTF8.GetByteCount(name) <= FileWire.MaxNameSize && metadata.Length <= FileOffer.MaxMetadataSize
                ? metadata.ToArray()
                : throw new CulvertException(Reasons.TooLarge, $"a file's name has at most {FileWire.MaxNameSize} bytes, and its metadata {FileOffer.MaxMetadataSize}: shorten them");
        }

        /// <summary>What the receiver is asked to call it.</summary>
        public string Name { get; }

        internal SemaphoreSlim Uploads { get; } = new(MaxUploads);

        internal Gate Gate { get; } = new();

        private static CulvertException Changed => new(Reasons.SourceChanged, "the file changed while it was being sent: send a copy of it");

        /// <summary>Hashes the file again only if it looks changed, or if the latest version is the one in doubt.</summary>
        internal async Task<FileVersion> CurrentAsync(FileVersion? doubted, Workers workers, CancellationToken cancel)
        {
            await hashing.WaitAsync(cancel).ConfigureAwait(false);
            try
            {
                return latest = await workers.RunOnThread("Culvert hashing", () => latest != null && latest != doubted && latest.Stamp == Stamp() ? latest : Hash(cancel)).ConfigureAwait(false);
            }
            catch (Exception e) when (FileErrors.IsDiskFailure(e))
            {
                throw FileErrors.OfSource(e);
            }
            finally
            {
                hashing.Release();
            }
        }

        /// <summary>Blocks while it passes on the bytes from an offset. It fails if the file looks changed, and the receiver's hash catches the rest.</summary>
        internal void Read((long Size, DateTime Written) stamp, RecentChunks recent, long offset, Action<ArraySegment<byte>> take, CancellationToken cancel)
        {
            const int ChunksPerCheck = 16;
            using var opened = stream == null ? Disk.OpenShared(path) : null;
            var from = stream ?? opened!;
            byte[] chunk = new byte[FileWire.ChunkSize];
            for (int chunks = 0, count; ; chunks++, offset += count)
            {
                cancel.ThrowIfCancellationRequested();
                count = recent.Read(from, offset, chunk);
                bool fits = count == 0 ? offset == stamp.Size : offset + count <= stamp.Size;
                if (!fits || ((count == 0 || chunks % ChunksPerCheck == 0) && Stamp() != stamp))
                {
                    throw Changed;
                }
                if (count == 0)
                {
                    return;
                }
                take(new ArraySegment<byte>(chunk, 0, count));
            }
        }

        private FileVersion Hash(CancellationToken cancel)
        {
            var stamp = Stamp();
            using var hash = new Hasher();
            Read(stamp, new RecentChunks(1), 0, hash.Add, cancel);
            return new FileVersion(stamp, new FileOffer("", Name, stamp.Size, hash.Finish(), metadata));
        }

        private (long Size, DateTime Written) Stamp()
        {
            if (stream != null)
            {
                lock (stream)
                {
                    return (stream.Length, default);
                }
            }
            // A link's own length is not its target's, so the length is asked of the open file.
            using var file = Directory.Exists(path)
                ? throw new IOException($"{path} is a folder: pack it into an archive")
                : Disk.OpenShared(path);
            return (file.Length, File.GetLastWriteTimeUtc(path));
        }
    }
}
