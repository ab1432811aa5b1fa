namespace Culvert
{
    /// <summary>The promise made about one message.</summary>
    public enum Delivery
    {
        /// <summary>Once and in order for each sender, through reconnections and failovers. Up to 1 MiB.</summary>
        Reliable,
        /// <summary>At most once, in any order, and dropped rather than delivered late. Up to 256 KiB; 1,000 bytes fit a packet.</summary>
        Unreliable,
        /// <summary>Unreliable, and never older than one already delivered from that sender.</summary>
        Sequenced,
    }
}
