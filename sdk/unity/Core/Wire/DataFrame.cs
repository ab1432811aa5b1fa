using System;

namespace Culvert.Wire
{
    /// <summary>The fields of a Data frame that every part of a message shares.</summary>
    internal struct DataHeader
    {
        public Delivery Delivery;

        /// <summary>An unreliable or sequenced message that goes in parts, in the stream.</summary>
        public bool Large;

        /// <summary>It has the broadcasts field, and on the way to a relay its route is pairs.</summary>
        public bool Counted;

        /// <summary>It is not the game's: a Sync if it is counted, and otherwise news of a loss.</summary>
        public bool Notice;

        /// <summary>How loud an unreliable or sequenced message is, on the way to a relay. It is 0 if there is none.</summary>
        public byte Level;

        public ulong Sequence, Broadcasts;
    }

    /// <summary>A message, or one part of a message, over borrowed bytes.</summary>
    internal ref struct DataFrame
    {
        /// <summary>The most that a frame of one packet takes beside its route and payload.</summary>
        public const int MaxOverhead = 32;

        private const ulong DeliveryBits = 3, MoreBit = 4, LargeBit = 8, CountedBit = 16, NoticeBit = 32, LevelBit = 64;

        public ulong Channel;
        public DataHeader Header;
        public bool More;
        public ReadOnlySpan<byte> Route, Payload;

        public readonly int Cost => Payload.Length + Frame.PartOverhead;

        public readonly bool AllowedInDatagram => Header.Delivery != Delivery.Reliable && !Header.Large;

        public static DataFrame Parse(ReadOnlySpan<byte> body)
        {
            var reader = new FrameReader(body);
            var frame = new DataFrame { Channel = reader.Number() };
            ulong flags = reader.Number();
            var header = new DataHeader
            {
                Delivery = (Delivery)(flags & DeliveryBits),
                Large = (flags & LargeBit) != 0,
                Counted = (flags & CountedBit) != 0,
                Notice = (flags & NoticeBit) != 0,
                Sequence = reader.Number(),
            };
            header.Broadcasts = header.Counted ? reader.Number() : 0;
            ulong level = (flags & LevelBit) != 0 ? reader.Number() : 0;
            header.Level = (byte)level;
            frame.Header = header;
            frame.More = (flags & MoreBit) != 0;
            frame.Route = reader.Bytes();
            frame.Payload = reader.Rest;

            bool allowed = header.Delivery == Delivery.Reliable
                ? !header.Large && !(header.Notice && frame.More)
                : header.Delivery <= Delivery.Sequenced && !header.Notice && (header.Large || !frame.More);
            allowed &= (flags & LevelBit) == 0 || (level is > 0 and <= Frame.MaxLevel && header.Delivery != Delivery.Reliable);
            return allowed && flags < 2 * LevelBit && frame.Payload.Length <= Frame.MaxPart
                ? frame
                : throw CulvertException.Protocol("a Data frame has unknown flags, or too long a payload");
        }

        public readonly void WriteTo(FrameWriter writer)
        {
            ulong flags = (ulong)Header.Delivery | (More ? MoreBit : 0) | (Header.Large ? LargeBit : 0)
                | (Header.Counted ? CountedBit : 0) | (Header.Notice ? NoticeBit : 0) | (Header.Level != 0 ? LevelBit : 0);
            writer.Begin(FrameType.Data).Number(Channel).Number(flags).Number(Header.Sequence);
            if (Header.Counted)
            {
                writer.Number(Header.Broadcasts);
            }
            if (Header.Level != 0)
            {
                writer.Number(Header.Level);
            }
            writer.Bytes(Route).Raw(Payload).End();
        }
    }
}
