using System;
using System.IO;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Client;

namespace Culvert
{
    /// <summary>
    /// Bytes to and from one other member, in order. It takes what the link has spare, so voice is not delayed, and a slow reader slows
    /// its writer. It needs no polling, and does not outlive a reconnection of either member. Its errors are <see cref="CulvertException"/>s.
    /// </summary>
    public sealed class PipeStream : Stream
    {
        private readonly ByteStream stream;

        internal PipeStream(ByteStream stream) => this.stream = stream;

        /// <summary>The member at the other end, as the relay verified it.</summary>
        public string Player => stream.Player;

        /// <summary>What the opener says the stream is for.</summary>
        public string Label => stream.Label;

        /// <inheritdoc/>
        public override bool CanRead => true;

        /// <inheritdoc/>
        public override bool CanWrite => true;

        /// <inheritdoc/>
        public override bool CanSeek => false;

        /// <inheritdoc/>
        public override long Length => throw new NotSupportedException();

        /// <inheritdoc/>
        public override long Position { get => throw new NotSupportedException(); set => throw new NotSupportedException(); }

        /// <summary>Takes an offer, after which the stream can be read and written.</summary>
        public void Accept()
        {
            using (stream.Loop.Enter())
            {
                stream.Accept();
            }
        }

        /// <summary>Turns an offer down, or gives up part-way. The other member gets <see cref="Reasons.Refused"/> with the message.</summary>
        public void Refuse(string message = "")
        {
            using (stream.Loop.Enter())
            {
                stream.Close(message);
            }
        }

        /// <summary>Says that nothing more will be written, so that the other member reads to an end. This member can go on reading.</summary>
        public void CloseWrite()
        {
            using (stream.Loop.Enter())
            {
                stream.CloseWrite();
            }
        }

        /// <summary>
        /// Says that what is written from now on is the named content, from an offset. Streams of one pipe that reach the same offset of the
        /// same content are uploaded once, so a name must always mean the same bytes, as a hash does. They wait briefly for each other.
        /// </summary>
        /// <returns>False, and the stream goes by itself, if the relay cannot share or an earlier write has yet to leave.</returns>
        public bool Share(string content, long offset)
        {
            using (stream.Loop.Enter())
            {
                return stream.Share(content ?? throw new ArgumentNullException(nameof(content)), offset);
            }
        }

        /// <summary>Gives 0 only after everything that the other member wrote.</summary>
        public override ValueTask<int> ReadAsync(Memory<byte> buffer, CancellationToken cancellationToken = default)
        {
            using (stream.Loop.Enter())
            {
                return new(stream.Loop.WaitFor((out int count) => stream.TryRead(buffer.Span, out count), cancellationToken));
            }
        }

        /// <summary>Waits while 256 KiB are queued. If it is cancelled, some of the bytes may have been taken.</summary>
        public override ValueTask WriteAsync(ReadOnlyMemory<byte> buffer, CancellationToken cancellationToken = default)
        {
            using (stream.Loop.Enter())
            {
                return new(stream.Loop.WaitUntil(() => (buffer = buffer.Slice(stream.Write(buffer.Span))).IsEmpty, cancellationToken));
            }
        }

        /// <inheritdoc/>
        public override Task<int> ReadAsync(byte[] buffer, int offset, int count, CancellationToken cancellationToken) =>
            ReadAsync(buffer.AsMemory(offset, count), cancellationToken).AsTask();

        /// <inheritdoc/>
        public override Task WriteAsync(byte[] buffer, int offset, int count, CancellationToken cancellationToken) =>
            WriteAsync(buffer.AsMemory(offset, count), cancellationToken).AsTask();

        /// <summary>Blocks, so keep it off a game's main thread.</summary>
        public override int Read(byte[] buffer, int offset, int count) => ReadAsync(buffer, offset, count, default).GetAwaiter().GetResult();

        /// <summary>Blocks, so keep it off a game's main thread.</summary>
        public override void Write(byte[] buffer, int offset, int count) => WriteAsync(buffer, offset, count, default).GetAwaiter().GetResult();

        /// <summary>Does nothing, since what is written leaves as soon as the link has room.</summary>
        public override void Flush()
        {
        }

        /// <inheritdoc/>
        public override long Seek(long offset, SeekOrigin origin) => throw new NotSupportedException();

        /// <inheritdoc/>
        public override void SetLength(long value) => throw new NotSupportedException();

        /// <summary>Ends the stream both ways. What was written is still delivered while the pipe lasts, and leaving waits for that.</summary>
        protected override void Dispose(bool disposing)
        {
            using (stream.Loop.Enter())
            {
                stream.Close();
            }
            base.Dispose(disposing);
        }
    }
}
