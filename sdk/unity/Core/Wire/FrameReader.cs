using System;
using System.Linq;
using System.Text;

namespace Culvert.Wire
{
    /// <summary>Reads the fields of a frame's body. One that is missing or malformed is a protocol error.</summary>
    internal ref struct FrameReader
    {
        private const int MaxNumberBytes = 8, MaxReasonLength = 64;
        private const ulong MaxRetryAfterMs = 3_600_000;

        public FrameReader(ReadOnlySpan<byte> body) => Rest = body;

        public ReadOnlySpan<byte> Rest { get; private set; }

        public readonly bool HasMore => !Rest.IsEmpty;

        public ulong Number()
        {
            ulong value = 0;
            for (int i = 0; i < Math.Min(Rest.Length, MaxNumberBytes); i++)
            {
                value |= (ulong)(Rest.At(i) & 0x7f) << (7 * i);
                if (Rest.At(i) < 0x80 && value <= Frame.MaxNumber)
                {
                    Rest = Rest.Slice(i + 1);
                    return value;
                }
            }
            throw Malformed();
        }

        public bool Flag() => (Number() & 1) != 0;

        public Permissions Permissions() => (Permissions)(Number() & 7);

        public ReadOnlySpan<byte> Raw(ulong count)
        {
            var taken = count <= (ulong)Rest.Length ? Rest.Slice(0, (int)count) : throw Malformed();
            Rest = Rest.Slice(taken.Length);
            return taken;
        }

        public ReadOnlySpan<byte> Bytes() => Raw(Number());

        public string Text() => Encoding.UTF8.GetString(Bytes());

        public string Name()
        {
            string name = Text();
            return Names.IsValid(name) ? name : throw Malformed();
        }

        public string Reason()
        {
            string reason = Text();
            bool plain = reason.All(c => c is (>= 'a' and <= 'z') or (>= '0' and <= '9') or '_');
            return plain && reason.Length is > 0 and <= MaxReasonLength ? reason : throw Malformed();
        }

        public CulvertException Cause()
        {
            string reason = Reason();
            bool temporary = Flag();
            var retryAfter = TimeSpan.FromMilliseconds(Math.Min(Number(), MaxRetryAfterMs));
            return new(reason, Names.Printable(Text())) { Remote = true, Temporary = temporary, RetryAfter = retryAfter };
        }

        private static CulvertException Malformed() => CulvertException.Protocol("a frame's field is missing or malformed");
    }
}
