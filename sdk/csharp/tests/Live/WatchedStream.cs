using System;
using System.IO;

namespace Culvert.Tests.Live
{
    /// <summary>A file's content, whose reads a test can hold up or meddle with. The first pass is the one that is hashed.</summary>
    internal sealed class WatchedStream : MemoryStream
    {
        private readonly Action<long> beforeUpload;
        private bool hashed;

        public WatchedStream(byte[] content, Action<long> beforeUpload)
            : base(content) => this.beforeUpload = beforeUpload;

        public override int Read(byte[] buffer, int offset, int count)
        {
            if (hashed)
            {
                beforeUpload(Position);
            }
            hashed |= Position == Length;
            return base.Read(buffer, offset, count);
        }
    }
}
