namespace Culvert
{
    /// <summary>Says how much of a file its receiver has.</summary>
    public readonly struct FileProgress
    {
        internal FileProgress(string player, string name, long resumed, long done, long size) => (Player, Name, Resumed, Done, Size) = (player, name, resumed, done, size);

        /// <summary>The member at the other end.</summary>
        public string Player { get; }

        /// <summary>The file's name.</summary>
        public string Name { get; }

        /// <summary>The bytes that the receiver had when this try began.</summary>
        public long Resumed { get; }

        /// <summary>The bytes that it has now, with <see cref="Resumed"/>.</summary>
        public long Done { get; }

        /// <summary>The bytes of the whole file.</summary>
        public long Size { get; }
    }
}
