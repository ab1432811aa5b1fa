namespace Culvert
{
    /// <summary>A file that has been checked and saved.</summary>
    public sealed class ReceivedFile
    {
        internal ReceivedFile(FileOffer offer, string path, bool existed) => (Offer, Path, Existed) = (offer, path, existed);

        /// <summary>What the sender offered.</summary>
        public FileOffer Offer { get; }

        /// <summary>Where the file is. It has a numbered name if another file had the offered one.</summary>
        public string Path { get; }

        /// <summary>Whether this sender had delivered the file already, so that nothing was transferred.</summary>
        public bool Existed { get; }
    }
}
