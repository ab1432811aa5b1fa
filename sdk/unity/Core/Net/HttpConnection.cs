using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Text;
using System.Threading.Tasks;

namespace Culvert.Net
{
    /// <summary>
    /// As much of HTTP/1.1 as a broker and a WebSocket upgrade need. The platform's clients cannot be trusted with a pin in Unity.
    /// Disposing it ends any call under way.
    /// </summary>
    internal sealed class HttpConnection : IDisposable
    {
        private const int MaxLine = 8 << 10, MaxHeaders = 100;

        // This leaves room for the most tickets with the longest names.
        private const int MaxBody = 16 << 20;

        private readonly Socket socket;

        public HttpConnection(Uri url, Socket socket, Stream stream) =>
            (Url, this.socket, Stream, Address) = (url, socket, stream, ((IPEndPoint)socket.RemoteEndPoint).Address);

        public Uri Url { get; }

        public IPAddress Address { get; }

        public Stream Stream { get; }

        /// <summary>The headers of the last message, by any case.</summary>
        public Dictionary<string, string> Headers { get; } = new(StringComparer.OrdinalIgnoreCase);

        /// <summary>Whether the last reply left the connection fit for another request.</summary>
        public bool Reusable { get; private set; }

        public string Header(string name) => Headers.TryGetValue(name, out string value) ? value : "";

        /// <summary>Sends a request, and returns the status of its reply, whose body is still to be read.</summary>
        public async Task<int> RequestAsync(string method, string target, IEnumerable<string> headers, byte[]? body = null)
        {
            string host = Url.HostNameType == UriHostNameType.IPv6 ? Url.Authority : Url.IdnHost + (Url.IsDefaultPort ? "" : $":{Url.Port}");
            await WriteAsync(headers.Prepend($"Host: {host}").Prepend($"{method} {target} HTTP/1.1"), body).ConfigureAwait(false);
            string[] words = (await ReadHeadAsync().ConfigureAwait(false)).Split(' ');
            return words.Length > 1 && words[0].StartsWith("HTTP/1.", StringComparison.Ordinal) ? Number(words[1], NumberStyles.None) : throw NotHttp();
        }

        public async Task WriteAsync(IEnumerable<string> lines, byte[]? body = null)
        {
            byte[] head = Encoding.UTF8.GetBytes(string.Join("\r\n", body == null ? lines : lines.Append($"Content-Length: {body.Length}")) + "\r\n\r\n");
            await Stream.WriteAsync(body == null ? head : head.Concat(body).ToArray()).ConfigureAwait(false);
        }

        /// <summary>Reads a message's headers, and returns its first line.</summary>
        public async Task<string> ReadHeadAsync()
        {
            Reusable = false;
            Headers.Clear();
            string first = await ReadLineAsync().ConfigureAwait(false);
            for (int count = 0; await ReadLineAsync().ConfigureAwait(false) is { Length: > 0 } line; count++)
            {
                string[] field = line.Split(':', 2);
                Headers[field[0]] = field.Length == 2 && count < MaxHeaders ? field[1].Trim() : throw NotHttp();
            }
            return first;
        }

        public async Task<string> ReadBodyAsync(int status)
        {
            using var body = new MemoryStream();
            bool delimited = true;
            if (Header("Transfer-Encoding").Equals("chunked", StringComparison.OrdinalIgnoreCase))
            {
                for (int size = -1; size != 0; await ReadLineAsync().ConfigureAwait(false))
                {
                    size = Number((await ReadLineAsync().ConfigureAwait(false)).Split(';')[0], NumberStyles.HexNumber);
                    await CopyAsync(body, size).ConfigureAwait(false);
                }
            }
            else if (status != 204)
            {
                delimited = Headers.TryGetValue("Content-Length", out string length);
                await CopyAsync(body, delimited ? Number(length, NumberStyles.None) : null).ConfigureAwait(false);
            }
            Reusable = delimited && !Header("Connection").Equals("close", StringComparison.OrdinalIgnoreCase);
            return Encoding.UTF8.GetString(body.GetBuffer(), 0, (int)body.Length);
        }

        /// <summary>Ends any call under way. Unlike the streams over it, the socket may be closed from any thread.</summary>
        public void Abort() => socket.Dispose();

        public void Dispose()
        {
            socket.Dispose();
            Stream.Dispose();
        }

        private static IOException NotHttp() => new("the answer is not HTTP");

        private static int Number(string text, NumberStyles style) =>
            int.TryParse(text, style, CultureInfo.InvariantCulture, out int number) && number >= 0 ? number : throw NotHttp();

        // With no count, it copies to the end of the stream.
        private async Task CopyAsync(MemoryStream body, int? count)
        {
            byte[] buffer = new byte[Math.Min(count ?? int.MaxValue, 16 << 10)];
            for (int left = count ?? int.MaxValue, read; left > 0; left -= read)
            {
                read = await Stream.ReadAsync(buffer.AsMemory(0, Math.Min(left, buffer.Length))).ConfigureAwait(false);
                if (read == 0)
                {
                    _ = count == null ? 0 : throw new EndOfStreamException("the reply is cut short");
                    return;
                }
                body.Write(buffer, 0, body.Length + read <= MaxBody ? read : throw new IOException($"the reply is over {MaxBody} bytes"));
            }
        }

        // A byte at a time, so that what follows the head stays in the stream for a WebSocket.
        private async Task<string> ReadLineAsync()
        {
            var line = new StringBuilder();
            byte[] next = new byte[1];
            while (await Stream.ReadAsync(next).ConfigureAwait(false) > 0)
            {
                if (next[0] == '\n')
                {
                    return line.ToString().TrimEnd('\r');
                }
                line.Append(line.Length < MaxLine ? (char)next[0] : throw NotHttp());
            }
            throw new EndOfStreamException("the connection closed with no answer");
        }
    }
}
