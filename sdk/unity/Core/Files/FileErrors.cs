using System;
using System.IO;

namespace Culvert.Files
{
    /// <summary>Why transfers fail, and what the other member is told of it.</summary>
    internal static class FileErrors
    {
        public static CulvertException EndedEarly => CulvertException.Protocol("the stream ended before the transfer did");

        public static bool IsDiskFailure(Exception e) => e is IOException or UnauthorizedAccessException or NotSupportedException;

        public static CulvertException OfSource(Exception e) => new(Reasons.StorageFailed, $"the file cannot be read: {e.Message}", e);

        public static CulvertException OfFolder(Exception e)
        {
            // The codes of Windows, which Mono uses everywhere, and the errors that .NET passes on from Unix.
            const int Facility = unchecked((int)0x80070000), HandleDiskFull = Facility | 39, DiskFull = Facility | 112, QuotaExceeded = Facility | 1295;
            const int NoSpace = 28, LinuxQuota = 122;
            return e.HResult is HandleDiskFull or DiskFull or QuotaExceeded or NoSpace or LinuxQuota
                ? new(Reasons.DiskFull, $"free some space ({e.Message})", e)
                : new(Reasons.StorageFailed, $"the file cannot be stored: {e.Message}", e);
        }

        /// <summary>The message that a stream is refused with. A disk's errors have local paths and figures, which stay here.</summary>
        public static string Tell(Exception cause) => cause switch
        {
            CulvertException { Reason: Reasons.DiskFull } => $"{Reasons.DiskFull}: the receiver's disk has too little room for the file",
            CulvertException { Reason: Reasons.StorageFailed } => $"{Reasons.StorageFailed}: the other member cannot read or store the file",
            CulvertException known => $"{known.Reason}: {known.Detail}",
            _ => $"{Reasons.Canceled}: the other member stopped the transfer",
        };

        /// <summary>Gives a failure of the stream the reason that the other member told.</summary>
        public static CulvertException Hear(CulvertException failure) =>
            failure.Reason == Reasons.Refused && failure.Detail.Split(": ", 2) is var parts && MayBeClaimed(parts[0])
                ? new CulvertException(parts[0], parts.Length > 1 ? parts[1] : "") { Remote = true }
                : failure;

        /// <summary>Whether it is the network's doing or an absence, rather than somebody's decision.</summary>
        public static bool IsOutage(CulvertException failure) =>
            failure.Reason is Reasons.Timeout or Reasons.Moved || !(failure.Reason is Reasons.NotPermitted or Reasons.StreamClosed || MayBeClaimed(failure.Reason));

        // A member cannot pass for the relay by saying "kicked".
        private static bool MayBeClaimed(string reason) => reason is Reasons.Canceled or Reasons.WrongHash or Reasons.SourceChanged or Reasons.DiskFull
            or Reasons.StorageFailed or Reasons.Refused or Reasons.TooLarge or Reasons.Timeout or Reasons.Replaced or Reasons.Protocol
            or Reasons.UnsupportedVersion or Reasons.Moved;
    }
}
