using System;

namespace Culvert
{
    /// <summary>Describes a file before any of it is sent.</summary>
    public sealed class FileOffer
    {
        /// <summary>Marks the streams that carry files.</summary>
        public const string Label = "culvert.file";

        /// <summary>The bound of <see cref="Metadata"/>, in bytes.</summary>
        public const int MaxMetadataSize = 4096;

        internal FileOffer(string from, string sentName, long size, byte[] sha256, ReadOnlyMemory<byte> metadata) =>
            (From, SentName, Size, Hash, Metadata) = (from, sentName, size, sha256, metadata);

        /// <summary>The sender, as the relay verified it.</summary>
        public string From { get; }

        /// <summary>The sender's name for the file, made safe as a file name on every system.</summary>
        public string Name => Files.FileNames.Safe(SentName);

        /// <summary>In bytes.</summary>
        public long Size { get; }

        /// <summary>The file's SHA-256, in lowercase hex.</summary>
        public string Sha256 => BitConverter.ToString(Hash).Replace("-", "").ToLowerInvariant();

        /// <summary>The sending game's own. Nobody has checked what it holds.</summary>
        public ReadOnlyMemory<byte> Metadata { get; }

        internal string SentName { get; }

        internal byte[] Hash { get; }
    }
}
