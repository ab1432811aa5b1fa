using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>The fields of a Join.</summary>
    internal sealed class JoinRequest
    {
        public JoinRequest(FrameReader reader)
        {
            (Channel, Window) = (reader.Number(), reader.Number());
            ulong flags = reader.Number();
            (Resuming, OnlyIfHeld, Nonce, TokenHash) = ((flags & 1) != 0, (flags & 2) != 0, reader.Raw(Frame.NonceSize).ToArray(), GuestList.Hash(reader.Text()));
            if (reader.HasMore)
            {
                reader.Bytes(); // only a room's ticket has a signature
            }
            if (reader.HasMore)
            {
                (Membership, Received, Broadcasts) = (reader.Number(), reader.Number(), reader.Number());
            }
        }

        public ulong Channel { get; }

        public ulong Window { get; }

        public bool Resuming { get; }

        /// <summary>Whether it must resume its membership, and may not begin another.</summary>
        public bool OnlyIfHeld { get; }

        public byte[] Nonce { get; }

        public string TokenHash { get; }

        public ulong Membership { get; }

        public ulong Received { get; }

        public ulong Broadcasts { get; }
    }
}
