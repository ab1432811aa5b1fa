using System;

namespace Culvert.Files
{
    /// <summary>A source as it was when it was hashed.</summary>
    internal sealed class FileVersion
    {
        public FileVersion((long Size, DateTime Written) stamp, FileOffer offer) => (Stamp, Offer) = (stamp, offer);

        public (long Size, DateTime Written) Stamp { get; }

        public FileOffer Offer { get; }

        public RecentChunks Recent { get; } = new(32);
    }
}
