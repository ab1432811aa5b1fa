using System;
using System.Buffers.Binary;
using System.Linq;
using System.Security.Cryptography;
using System.Text;

namespace Culvert.Wire
{
    /// <summary>One direction of a sealed path: RFC 9605's AES-128-CTR with HMAC-SHA256, in the protocol's envelope.</summary>
    internal sealed class SealedCipher : IDisposable
    {
        public const byte ToRelay = 0x0e, ToClient = 0x0f;
        public const int PathIdSize = 8, SecretSize = 32, MaxSize = HeaderSize + Frame.MaxDatagram + TagSize;

        private const int HeaderSize = 1 + PathIdSize + 8, TagSize = 10, NonceSize = 12, BlockSize = 16;
        private const int NonceAt = 3 * 8, DatagramAt = NonceAt + NonceSize, ReplayWindow = 1024;

        private readonly byte[] prefix, salt;
        private readonly ICryptoTransform aes;
        private readonly HMACSHA256 hmac;

        // Mono's ciphers take arrays without allocating, and spans only by copying.
        private readonly byte[] authenticated = new byte[DatagramAt + MaxSize], tag = new byte[32];
        private readonly byte[] blocks = new byte[MaxSize], keyStream = new byte[MaxSize];
        private ulong[]? seen;
        private ulong highest;

        public SealedCipher(byte direction, ReadOnlySpan<byte> pathId, ReadOnlySpan<byte> secret)
        {
            prefix = new[] { direction }.Concat(pathId.ToArray()).ToArray();
            byte[] key = Derive(secret, "key", direction);
            salt = Derive(secret, "salt", direction);
            // Aes.Create finds its class by name, which Unity's stripping can break. Single blocks make the counter mode.
            using var cipher = new AesManaged { Mode = CipherMode.ECB, Padding = PaddingMode.None, Key = key.AsSpan(0, 16).ToArray() };
            aes = cipher.CreateEncryptor();
            hmac = new HMACSHA256(key.AsSpan(16, 32).ToArray());
        }

        /// <summary>Writes the next datagram, and returns its size.</summary>
        public int Seal(ReadOnlySpan<byte> frames, Span<byte> datagram) => Seal(++highest, frames, datagram);

        public int Seal(ulong counter, ReadOnlySpan<byte> frames, Span<byte> datagram)
        {
            prefix.CopyTo(datagram);
            BinaryPrimitives.WriteUInt64BigEndian(datagram.Slice(prefix.Length), counter);
            var body = datagram.Slice(HeaderSize, frames.Length);
            frames.CopyTo(body);
            SetNonce(counter);
            Crypt(body);
            Tag(datagram.Slice(0, HeaderSize + body.Length)).CopyTo(datagram.Slice(HeaderSize + body.Length));
            return HeaderSize + body.Length + TagSize;
        }

        /// <summary>Decrypts a datagram in place, if it is authentic and new.</summary>
        public bool TryOpen(Span<byte> datagram, out Span<byte> frames)
        {
            frames = default;
            if (datagram.Length is < HeaderSize + TagSize or > MaxSize || !datagram.StartsWith(prefix))
            {
                return false;
            }
            ulong counter = BinaryPrimitives.ReadUInt64BigEndian(datagram.Slice(prefix.Length));
            int tagAt = datagram.Length - TagSize;
            SetNonce(counter);
            if (!CryptographicOperations.FixedTimeEquals(Tag(datagram.Slice(0, tagAt)), datagram.Slice(tagAt)) || !IsNew(counter))
            {
                return false;
            }
            frames = datagram.Slice(HeaderSize, tagAt - HeaderSize);
            Crypt(frames);
            return true;
        }

        public void Dispose()
        {
            aes.Dispose();
            hmac.Dispose();
        }

        // HKDF-SHA256 with an empty salt, to 64 bytes.
        private static byte[] Derive(ReadOnlySpan<byte> secret, string purpose, byte direction)
        {
            byte[] info = Encoding.ASCII.GetBytes($"SFrame 1.0 Secret {purpose} \0\0\0\0\0\0\0{(char)direction}\0\u0001");
            using var extract = new HMACSHA256(new byte[32]);
            using var expand = new HMACSHA256(extract.ComputeHash(secret.ToArray()));
            byte[] first = expand.ComputeHash(info.Append((byte)1).ToArray());
            return first.Concat(expand.ComputeHash(first.Concat(info).Append((byte)2).ToArray())).ToArray();
        }

        private bool IsNew(ulong counter)
        {
            ref ulong slot = ref (seen ??= new ulong[ReplayWindow])[counter % ReplayWindow];
            if (counter <= slot || (counter < highest && highest - counter >= ReplayWindow))
            {
                return false;
            }
            slot = counter;
            highest = Math.Max(highest, counter);
            return true;
        }

        private void SetNonce(ulong counter)
        {
            var nonce = authenticated.AsSpan(NonceAt, NonceSize);
            salt.AsSpan(0, NonceSize).CopyTo(nonce);
            BinaryPrimitives.WriteUInt64BigEndian(nonce.Slice(4), counter ^ BinaryPrimitives.ReadUInt64BigEndian(nonce.Slice(4)));
        }

        private void Crypt(Span<byte> body)
        {
            int size = 0;
            for (; size < body.Length; size += BlockSize)
            {
                Buffer.BlockCopy(authenticated, NonceAt, blocks, size, NonceSize);
                BinaryPrimitives.WriteInt32BigEndian(blocks.AsSpan(size + NonceSize), size / BlockSize);
            }
            if (size > 0)
            {
                aes.TransformBlock(blocks, 0, size, keyStream, 0);
            }
            for (int i = 0; i < body.Length; i++)
            {
                body[i] ^= keyStream[i];
            }
        }

        private ReadOnlySpan<byte> Tag(ReadOnlySpan<byte> datagram)
        {
            BinaryPrimitives.WriteInt64BigEndian(authenticated, HeaderSize);
            BinaryPrimitives.WriteInt64BigEndian(authenticated.AsSpan(8), datagram.Length - HeaderSize);
            BinaryPrimitives.WriteInt64BigEndian(authenticated.AsSpan(16), TagSize);
            datagram.CopyTo(authenticated.AsSpan(DatagramAt));
            return hmac.TryComputeHash(authenticated.AsSpan(0, DatagramAt + datagram.Length), tag, out _)
                ? tag.AsSpan(0, TagSize)
                : throw new CryptographicException("The platform's HMAC-SHA256 gave no tag.");
        }
    }
}
