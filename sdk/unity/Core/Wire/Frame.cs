using System;

namespace Culvert.Wire
{
    internal enum FrameType : byte
    {
        Hello = 0x01, Welcome, Close, Ping, Pong, PathKeys, Challenge, Wake,
        Join = 0x10, Joined, Leave, Ended, MemberJoined, MemberLeft, Credit, Block, Refused, Permitted, MemberAway, Ack, Moving, Hearing,
        Data = 0x20,
        StreamOpen = 0x30, StreamAccept, StreamData, StreamCredit, StreamEnd, StreamClose, SharedData,
        Pair = 0x40, Signal, PathReport,
    }

    [Flags]
    internal enum Capabilities
    {
        None = 0,
        Streams = 1,
        LargeMessages = 2,
        Sealed = 8,
        Counted = 16,
        Resumption = 32,
        Roles = 64,
        Sharing = 128,
    }

    /// <summary>The protocol's sizes, and the cutting of bytes into frames.</summary>
    internal static class Frame
    {
        public const int Version = 1;
        public const int MaxBody = 32 << 10, MaxPart = 16 << 10, MaxDatagram = 1068;
        public const int MaxReliable = 1 << 20, MaxUnreliable = 256 << 10, MaxPacketPayload = 1000;
        public const int MinWindow = 4 << 10, MaxBlocked = 1024, NonceSize = 16, MaxLevel = 127, MaxSharedStreams = 64;
        public const ulong MaxNumber = (1UL << 53) - 1;

        /// <summary>The credit that a part costs beyond its payload, so that empty ones are not free.</summary>
        public const int PartOverhead = 64;

        /// <summary>Reliable messages are numbered in twos: broadcasts even, and those to a list odd.</summary>
        public const ulong NumberStep = 2;

        private const int MaxLengthBytes = 3;

        public static bool IsKnown(FrameType type) => type is (>= FrameType.Hello and <= FrameType.Wake)
            or (>= FrameType.Join and <= FrameType.Hearing) or FrameType.Data
            or (>= FrameType.StreamOpen and <= FrameType.SharedData) or (>= FrameType.Pair and <= FrameType.PathReport);

        /// <summary>Takes the first frame off the input, unless it is incomplete.</summary>
        public static bool TryTake(ref ReadOnlySpan<byte> input, out FrameType type, out ReadOnlySpan<byte> body)
        {
            type = default;
            body = default;
            for (int end = 1, length = 0; end < input.Length; end++)
            {
                length |= (input.At(end) & 0x7f) << (7 * (end - 1));
                if (length > MaxBody || (input.At(end) >= 0x80 && end == MaxLengthBytes))
                {
                    throw CulvertException.Protocol($"a frame is over {MaxBody} bytes");
                }
                if (input.At(end) >= 0x80)
                {
                    continue;
                }
                if (input.Length <= end + length)
                {
                    break;
                }
                type = (FrameType)input.At(0);
                body = input.Slice(end + 1, length);
                input = input.Slice(end + 1 + length);
                return true;
            }
            return false;
        }
    }
}
