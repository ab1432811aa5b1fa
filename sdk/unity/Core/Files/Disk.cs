using System;
using System.IO;

namespace Culvert.Files
{
    /// <summary>The file system that a folder is on. One that gives no figures counts as endless, and a transfer there ends when a write fails.</summary>
    internal sealed class Disk
    {
        public const long MaxDefaultKeepFree = 1 << 30;

        private const long Endless = long.MaxValue / 4;

        private readonly string folder;
        private DriveInfo? drive;

        public Disk(string folder) => (this.folder, Measure) = (folder, Ask);

        /// <summary>Gives its size, and how much this user may still write. Tests replace it.</summary>
        public Func<(long Size, long Free)> Measure { get; set; }

        /// <summary>Opens a file to read, without stopping any other program from changing it.</summary>
        public static FileStream OpenShared(string path) => new(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete, bufferSize: 1);

        /// <summary>What must stay free, given <see cref="ReceiveOptions.KeepFree"/>.</summary>
        public long Floor(long keepFree) => keepFree > 0 ? Math.Min(keepFree, Measure().Size) : Math.Min(Measure().Size / 10, MaxDefaultKeepFree);

        /// <summary>What may still be written. It is negative on a disk that is fuller than it should be.</summary>
        public long Spare(long keepFree) => Measure().Free - Floor(keepFree);

        private (long Size, long Free) Ask()
        {
            try
            {
                drive ??= new DriveInfo(folder);
                return drive.TotalSize is > 0 and long size ? (Math.Min(size, Endless), Math.Min(drive.AvailableFreeSpace, Endless)) : (Endless, Endless);
            }
            catch (Exception e) when (e is ArgumentException or NotImplementedException || FileErrors.IsDiskFailure(e))
            {
                return (Endless, Endless);
            }
        }
    }
}
