using System;
using System.Buffers.Binary;
using System.Linq;
using System.Text;
using System.Threading.Tasks;

namespace Culvert.Files
{
    /// <summary>The kinds of what a receiver writes.</summary>
    internal enum Reply : byte
    {
        Progress = 1,
        Start,
        Saved,
    }

    /// <summary>The bytes of offers and replies, which docs/file-protocol.md describes.</summary>
    internal static class FileWire
    {
        public const int MaxNameSize = 1024, ChunkSize = 64 << 10;

        private const byte Version = 1;
        private const int HashSize = 32, ReplySize = 9;

        // The largest integer that JavaScript holds exactly.
        private const ulong MaxFileSize = (1UL << 53) - 1;

        public static byte[] Encode(FileOffer offer)
        {
            byte[] name = Encoding.UTF8.GetBytes(offer.SentName), lengths = new byte[4];
            BinaryPrimitives.WriteUInt16BigEndian(lengths, (ushort)name.Length);
            BinaryPrimitives.WriteUInt16BigEndian(lengths.AsSpan(2), (ushort)offer.Metadata.Length);
            return new[] { Counted(Version, offer.Size), offer.Hash, lengths, name, offer.Metadata.ToArray() }.SelectMany(part => part).ToArray();
        }

        public static byte[] Encode(Reply kind, long count) => Counted((byte)kind, count);

        /// <summary>The function gives exactly as many bytes as it is asked for.</summary>
        public static async Task<FileOffer> ReadOfferAsync(string from, Func<int, Task<byte[]>> read)
        {
            if ((await read(1).ConfigureAwait(false))[0] is not Version and byte version)
            {
                throw new CulvertException(Reasons.UnsupportedVersion, $"the receiver takes offers of version {Version}, not {version}");
            }
            ulong size = BinaryPrimitives.ReadUInt64BigEndian(await read(8).ConfigureAwait(false));
            byte[] hash = await read(HashSize).ConfigureAwait(false);
            int nameSize = BinaryPrimitives.ReadUInt16BigEndian(await read(2).ConfigureAwait(false));
            int metadataSize = BinaryPrimitives.ReadUInt16BigEndian(await read(2).ConfigureAwait(false));
            return size > MaxFileSize || nameSize is 0 or > MaxNameSize || metadataSize > FileOffer.MaxMetadataSize
                ? throw CulvertException.Protocol("the offer's size, name or metadata is out of bounds")
                : new FileOffer(from, Encoding.UTF8.GetString(await read(nameSize).ConfigureAwait(false)), (long)size, hash, await read(metadataSize).ConfigureAwait(false));
        }

        public static async Task<(Reply Kind, ulong Count)> ReadReplyAsync(Func<int, Task<byte[]>> read)
        {
            byte[] reply = await read(ReplySize).ConfigureAwait(false);
            return ((Reply)reply[0], BinaryPrimitives.ReadUInt64BigEndian(reply.AsSpan(1)));
        }

        private static byte[] Counted(byte first, long count)
        {
            byte[] bytes = new byte[ReplySize];
            bytes[0] = first;
            BinaryPrimitives.WriteInt64BigEndian(bytes.AsSpan(1), count);
            return bytes;
        }
    }
}
