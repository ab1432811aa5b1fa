using System;
using System.Net.WebSockets;
using System.Threading;
using System.Threading.Tasks;
using System.Threading.Tasks.Sources;
using Culvert.Engine;

namespace Culvert.Net
{
    /// <summary>Carries a link's bytes as binary WebSocket messages. It reads and writes on the thread pool.</summary>
    internal sealed class WebSocketTransport : ITransport, IValueTaskSource
    {
        private const int ReadSize = 16 << 10;

        // A browser's tab says with this code that its player has left.
        private const WebSocketCloseStatus PageLeft = (WebSocketCloseStatus)4000;

        private readonly Loop loop;
        private readonly Link link;
        private readonly CancellationTokenSource closing = new();

        // Wakes the writer with no allocation.
        private ManualResetValueTaskSourceCore<bool> wake = new() { RunContinuationsAsynchronously = true };
        private ReadOnlyMemory<byte> pending;
        private bool closed;

        /// <summary>The function gives an upgraded connection, or fails with a <see cref="CulvertException"/>.</summary>
        public WebSocketTransport(Loop loop, Workers workers, Link link, bool serving, Func<CancellationToken, Task<HttpConnection>> connect)
        {
            (this.loop, this.link) = (loop, link);
            workers.Run(() => RunAsync(connect, serving));
        }

        public string Name => WebSocketDialer.Transport;

        public bool IsOpen => Connection != null;

        public bool CanWrite { get; private set; }

        public HttpConnection? Connection { get; private set; }

        public void Write(ReadOnlyMemory<byte> bytes)
        {
            (pending, CanWrite) = (bytes, false);
            wake.SetResult(true);
        }

        // It goes straight to the socket. The farewells of WebSocket and TLS would wait on a peer that has stopped reading.
        public void Dispose()
        {
            if (closed)
            {
                return;
            }
            closed = true;
            closing.CancelSoon();
            if (CanWrite)
            {
                Write(default);
            }
        }

        void IValueTaskSource.GetResult(short token) => wake.GetResult(token);

        ValueTaskSourceStatus IValueTaskSource.GetStatus(short token) => wake.GetStatus(token);

        void IValueTaskSource.OnCompleted(Action<object> continuation, object state, short token, ValueTaskSourceOnCompletedFlags flags) =>
            wake.OnCompleted(continuation, state, token, ValueTaskSourceOnCompletedFlags.None);

        private async Task RunAsync(Func<CancellationToken, Task<HttpConnection>> connect, bool serving)
        {
            try
            {
                using var connection = await connect(closing.Token).ConfigureAwait(false);
                using var socket = WebSocket.CreateFromStream(connection.Stream, serving, null, Timeout.InfiniteTimeSpan);
                using (closing.Token.Register(connection.Abort))
                {
                    using (loop.Enter())
                    {
                        Connection = connection;
                    }
                    await Task.WhenAll(GuardAsync(WriteAsync(socket)), GuardAsync(ReadAsync(socket))).ConfigureAwait(false);
                }
            }
            catch (Exception e)
            {
                Fail(e);
            }
        }

        private async Task ReadAsync(WebSocket socket)
        {
            var buffer = new byte[ReadSize].AsMemory();
            while (await socket.ReceiveAsync(buffer, default).ConfigureAwait(false) is { MessageType: WebSocketMessageType.Binary } message)
            {
                using (loop.Enter())
                {
                    link.Receive(buffer.Span.Slice(0, message.Count));
                }
            }
            throw socket.CloseStatus switch
            {
                null => CulvertException.Protocol("a WebSocket message was text, and only binary ones are allowed"),
                PageLeft => new CulvertException(Reasons.Left) { Remote = true },
                _ => CulvertException.Passing(Reasons.ConnectionLost, "the other end closed the connection"),
            };
        }

        private async Task WriteAsync(WebSocket socket)
        {
            while (AwaitWrite())
            {
                await new ValueTask(this, wake.Version).ConfigureAwait(false);
                if (!pending.IsEmpty)
                {
                    await socket.SendAsync(pending, WebSocketMessageType.Binary, true, default).ConfigureAwait(false);
                }
            }
        }

        private bool AwaitWrite()
        {
            using (loop.Enter())
            {
                wake.Reset();
                return CanWrite = !closed;
            }
        }

        // Whatever goes wrong in a platform's TLS or WebSocket ends the connection, and never the game.
        private async Task GuardAsync(Task half)
        {
            try
            {
                await half.ConfigureAwait(false);
            }
            catch (Exception e)
            {
                Fail(e);
            }
        }

        private void Fail(Exception e)
        {
            using (loop.Enter())
            {
                Dispose();
                link.Fail(e as CulvertException ?? CulvertException.Passing(Reasons.ConnectionLost, e.GetBaseException().Message, e));
            }
        }
    }
}
