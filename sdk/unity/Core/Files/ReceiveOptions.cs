using System;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert
{
    /// <summary>Adjusts <see cref="Pipe.ReceiveFileAsync"/>. The defaults take any file that the disk has room for, from any member.</summary>
    public sealed class ReceiveOptions
    {
        /// <summary>The largest file to take, in bytes. Zero is no limit.</summary>
        public long MaxSize { get; set; }

        /// <summary>
        /// How many bytes of the disk to leave free, counting the transfers under way. Zero means a tenth of the disk, up to 1 GiB.
        /// It has no effect where the runtime gives no figures for the disk, as on a Windows network share.
        /// </summary>
        public long KeepFree { get; set; }

        /// <summary>
        /// Says whether an offer is wanted, and may take as long as a player needs. It is asked again when a transfer resumes. It starts in
        /// the caller's synchronisation context, which in Unity and Godot is the main thread.
        /// </summary>
        public Func<FileOffer, CancellationToken, Task<bool>>? Accept { get; set; }

        /// <summary>Is told about ten times a second, on another thread. A <see cref="Progress{T}"/> passes that on to the game's.</summary>
        public IProgress<FileProgress>? Progress { get; set; }
    }
}
