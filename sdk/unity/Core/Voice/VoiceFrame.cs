using System;
using System.Buffers.Binary;
using Culvert.Wire;

namespace Culvert.Voice
{
    /// <summary>One message of speech, over borrowed bytes. Times are samples at 48 kHz.</summary>
    internal ref struct VoiceFrame
    {
        public const int SampleRate = 48000, Millisecond = SampleRate / 1000, HeaderSize = 5, MaxPacketSize = 8000;

        /// <summary>Every duration in Opus is a multiple of the first.</summary>
        public const int Shortest = 120, Longest = 120 * Millisecond;

        private const int Marker = 0xa0, StartBit = 1, EndBit = 2, FirstHybrid = 12, FirstCelt = 16;

        public uint Timestamp;
        public bool Start, End;
        public ReadOnlySpan<byte> Packet;

        /// <summary>How long the packet lasts by its own word, or 0 if that is malformed. RFC 6716 has the layout.</summary>
        public readonly int Samples
        {
            get
            {
                int code = Packet.At(0) & 3, frames = code == 0 ? 1 : code < 3 ? 2 : Packet.Length > 1 ? Packet.At(1) & 0x3f : 0;
                return frames * FrameSamples <= Longest ? frames * FrameSamples : 0;
            }
        }

        /// <summary>Whether it also holds a rough copy of the frame before. The flag follows one bit of voice activity for each 20 ms.</summary>
        public readonly bool HasRepair => Packet.Length >= 3 && Packet.At(0) >> 3 < FirstCelt && (Packet.At(0) & 3) == 0
            && (Packet.At(1) & (0x80 >> Math.Max(FrameSamples / (20 * Millisecond), 1))) != 0;

        private readonly int FrameSamples => (Packet.At(0) >> 3) switch
        {
            < FirstHybrid and int config => Math.Max(20 * (config % 4), 10) * Millisecond,
            < FirstCelt and int config => (10 * Millisecond) << (config % 2),
            int config => Shortest << (config % 4),
        };

        public static bool TryParse(ReadOnlySpan<byte> payload, out VoiceFrame frame)
        {
            frame = default;
            if (payload.Length is <= HeaderSize or > HeaderSize + MaxPacketSize || (payload.At(0) & 0xf0) != Marker)
            {
                return false;
            }
            (frame.Start, frame.End) = ((payload.At(0) & StartBit) != 0, (payload.At(0) & EndBit) != 0);
            frame.Timestamp = BinaryPrimitives.ReadUInt32BigEndian(payload.Slice(1));
            frame.Packet = payload.Slice(HeaderSize);
            return frame.Samples > 0;
        }

        /// <summary>Returns the payload's size.</summary>
        public readonly int WriteTo(Span<byte> payload)
        {
            payload[0] = (byte)(Marker | (Start ? StartBit : 0) | (End ? EndBit : 0));
            BinaryPrimitives.WriteUInt32BigEndian(payload.Slice(1), Timestamp);
            Packet.CopyTo(payload.Slice(HeaderSize));
            return HeaderSize + Packet.Length;
        }
    }
}
