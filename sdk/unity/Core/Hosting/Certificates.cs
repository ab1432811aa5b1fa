using System;
using System.Linq;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using System.Text;

namespace Culvert.Hosting
{
    /// <summary>Makes an owner's certificate. Mono has no CertificateRequest and serves only RSA, so the DER is written here.</summary>
    internal static class Certificates
    {
        private const byte Integer = 0x02, BitString = 0x03, Null = 0x05, ObjectId = 0x06, Utf8String = 0x0c, UtcTime = 0x17, Sequence = 0x30, Set = 0x31;

        private static readonly byte[] Pkcs1 = { 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01 }, CommonName = { 0x55, 0x04, 0x03 }, Zero = { 0 };

        /// <summary>It is slow. Observers go by the hash alone, so the dates are as wide as their format allows.</summary>
        public static X509Certificate2 SelfSigned()
        {
            using var key = new RSACryptoServiceProvider(2048);
            var numbers = key.ExportParameters(includePrivateParameters: false);
            byte[] rsa = Algorithm(1), sha256WithRsa = Algorithm(11);
            byte[] name = Der(Sequence, Der(Set, Der(Sequence, Der(ObjectId, CommonName), Text(Utf8String, "owner.culvert.invalid"))));
            byte[] serial = Unsigned(Guid.NewGuid().ToByteArray());
            byte[] validity = Der(Sequence, Text(UtcTime, "000101000000Z"), Text(UtcTime, "491231000000Z"));
            byte[] publicKey = Der(Sequence, rsa, Der(BitString, Zero, Der(Sequence, Unsigned(numbers.Modulus), Unsigned(numbers.Exponent))));
            byte[] body = Der(Sequence, serial, sha256WithRsa, name, validity, name, publicKey);
            byte[] signature = key.SignData(body, HashAlgorithmName.SHA256, RSASignaturePadding.Pkcs1);

            using var bare = new X509Certificate2(Der(Sequence, body, sha256WithRsa, Der(BitString, Zero, signature)));
            using var keyed = bare.CopyWithPrivateKey(key);

            // Windows serves TLS only with a key that has been imported.
            string password = GuestList.NewToken();
            return new X509Certificate2(keyed.Export(X509ContentType.Pkcs12, password), password);
        }

        private static byte[] Algorithm(byte number) => Der(Sequence, Der(ObjectId, Pkcs1, new[] { number }), Der(Null));

        private static byte[] Text(byte tag, string text) => Der(tag, Encoding.UTF8.GetBytes(text));

        private static byte[] Unsigned(byte[] bigEndian)
        {
            byte[] digits = bigEndian.SkipWhile(digit => digit == 0).ToArray();
            return digits[0] < 0x80 ? Der(Integer, digits) : Der(Integer, Zero, digits);
        }

        private static byte[] Der(byte tag, params byte[][] parts)
        {
            int size = parts.Sum(part => part.Length);
            byte[] head = size < 0x80 ? new[] { tag, (byte)size }
                : size < 0x100 ? new byte[] { tag, 0x81, (byte)size }
                : new byte[] { tag, 0x82, (byte)(size >> 8), (byte)size };
            return head.Concat(parts.SelectMany(part => part)).ToArray();
        }
    }
}
