using System;
using System.Linq;
using System.Security.Cryptography;
using Culvert.Wire;

namespace Culvert.Net
{
    /// <summary>How a server with no domain name is recognised: by a SHA-256 of a relay's whole certificate, or of a broker's key.</summary>
    internal sealed class Pins
    {
        private const int HexLength = 64;

        private readonly string[] hashes;
        private readonly bool ofKey;

        private Pins(string[] hashes, bool ofKey)
        {
            // openssl prints fingerprints in capitals, with colons.
            (this.hashes, this.ofKey) = (hashes.Select(hash => hash.Trim().Replace(":", "").ToLowerInvariant()).ToArray(), ofKey);
            if (!this.hashes.All(hash => hash.Length == HexLength && hash.All(Uri.IsHexDigit)))
            {
                throw new ArgumentException($"A pin is {HexLength} hex digits: copy all of it.");
            }
        }

        public CulvertException Mismatch => new(Reasons.PinMismatch, ofKey
            ? "the broker's key is not the pinned one: use the pin that the broker prints at its start, and check its URL"
            : "the relay's certificate is not the pinned one: get a fresh ticket, and check that its public host leads to that relay, or to that owner");

        /// <summary>Null, for no hashes, means that the system's authorities decide.</summary>
        public static Pins? OfRelay(string[] hashes) => hashes.Length == 0 ? null : new Pins(hashes, ofKey: false);

        public static Pins? OfBroker(string? pin) => string.IsNullOrWhiteSpace(pin) ? null : new Pins(new[] { pin }, ofKey: true);

        public static string Hash(ReadOnlySpan<byte> bytes)
        {
            using var sha256 = new SHA256Managed();
            return BitConverter.ToString(sha256.ComputeHash(bytes.ToArray())).Replace("-", "").ToLowerInvariant();
        }

        public bool Accept(byte[] certificate) => hashes.Contains(Hash(ofKey ? PublicKeyInfo(certificate) : certificate));

        // Mono cannot export a certificate's SubjectPublicKeyInfo, so it is cut from the DER. A malformed one gives nothing.
        private static ReadOnlySpan<byte> PublicKeyInfo(ReadOnlySpan<byte> der)
        {
            const byte VersionTag = 0xa0;
            const int FieldsBefore = 5; // serial number, algorithm, issuer, validity and subject
            Take(ref der, out var certificate);
            Take(ref certificate, out var fields);
            for (int skip = FieldsBefore + (!fields.IsEmpty && fields.At(0) == VersionTag ? 1 : 0); skip > 0; skip--)
            {
                Take(ref fields, out _);
            }
            return Take(ref fields, out _);
        }

        private static ReadOnlySpan<byte> Take(ref ReadOnlySpan<byte> input, out ReadOnlySpan<byte> content)
        {
            var all = input;
            input = content = default;
            int header = all.Length < 2 || all.At(1) < 0x80 ? 2 : 2 + (all.At(1) & 0x7f);
            if (header > Math.Min(all.Length, 5))
            {
                return default;
            }
            int length = all.At(1) < 0x80 ? all.At(1) : 0;
            foreach (byte digit in all.Slice(2, header - 2).ToArray())
            {
                length = (length << 8) | digit;
            }
            if (header + length > all.Length)
            {
                return default;
            }
            content = all.Slice(header, length);
            input = all.Slice(header + length);
            return all.Slice(0, header + length);
        }
    }
}
