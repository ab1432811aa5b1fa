using System;

namespace Culvert
{
    /// <summary>Adjusts <see cref="Pipe.SendFileAsync"/>. The defaults work.</summary>
    public sealed class SendOptions
    {
        /// <summary>How long to wait for a receiver that is not in the pipe yet. The default is not to.</summary>
        public TimeSpan JoinWait { get; set; }

        /// <summary>How long to keep trying once a transfer has broken off.</summary>
        public TimeSpan ResumeWait { get; set; } = TimeSpan.FromMinutes(2);

        /// <summary>Is told about ten times a second, on another thread. A <see cref="Progress{T}"/> passes that on to the game's.</summary>
        public IProgress<FileProgress>? Progress { get; set; }
    }
}
