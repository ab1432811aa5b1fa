using System;
using System.Runtime.ExceptionServices;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Files
{
    /// <summary>The stream under one try at a transfer. The first failure of any part of that try stops the others, and is the one reported.</summary>
    internal sealed class TransferStream : IDisposable
    {
        /// <summary>How long a member may say nothing. A receiver speaks even while it is deciding or hashing.</summary>
        public static readonly TimeSpan SilenceLimit = TimeSpan.FromSeconds(30);

        private readonly PipeStream stream;
        private readonly CancellationTokenSource stopping;
        private Exception? cause;

        public TransferStream(PipeStream stream, CancellationToken cancel) => (this.stream, stopping) = (stream, CancellationTokenSource.CreateLinkedTokenSource(cancel));

        public CancellationToken Stopped => stopping.Token;

        public Exception? Cause => cause;

        public void Stop(Exception why)
        {
            Interlocked.CompareExchange(ref cause, why, null);
            stopping.Cancel();
        }

        /// <summary>Stops the try, and tells the other member why. What it returns throws the first cause.</summary>
        public ExceptionDispatchInfo Abort(Exception why)
        {
            Stop(why);
            stream.Refuse(FileErrors.Tell(cause!));
            return ExceptionDispatchInfo.Capture(cause!);
        }

        /// <summary>Gives 0 at the end.</summary>
        public Task<int> ReadAsync(Memory<byte> into) => PromptlyAsync(cancel => stream.ReadAsync(into, cancel).AsTask());

        public async Task<byte[]> ReadExactlyAsync(int size)
        {
            byte[] bytes = new byte[size];
            for (int filled = 0; filled < size;)
            {
                filled += await ReadAsync(bytes.AsMemory(filled)).ConfigureAwait(false) is > 0 and int count ? count : throw FileErrors.EndedEarly;
            }
            return bytes;
        }

        public Task WriteAsync(byte[] bytes) => PromptlyAsync(async cancel =>
        {
            await stream.WriteAsync(bytes, cancel).ConfigureAwait(false);
            return bytes.Length;
        });

        public void Dispose()
        {
            stream.Dispose();
            stopping.Dispose();
        }

        private async Task<int> PromptlyAsync(Func<CancellationToken, Task<int>> call)
        {
            using var silence = CancellationTokenSource.CreateLinkedTokenSource(Stopped);
            try
            {
                var calling = call(silence.Token);
                if (!calling.IsCompleted)
                {
                    silence.CancelAfter(SilenceLimit);
                }
                return await calling.ConfigureAwait(false);
            }
            catch (OperationCanceledException) when (!Stopped.IsCancellationRequested)
            {
                throw new CulvertException(Reasons.Timeout, $"the transfer was silent for {SilenceLimit.TotalSeconds} s");
            }
            catch (CulvertException e)
            {
                throw FileErrors.Hear(e);
            }
        }
    }
}
