using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Net
{
    /// <summary>Calls one broker's HTTP API, for players and game servers alike. It is safe for concurrent use.</summary>
    internal sealed class BrokerClient : IDisposable
    {
        private const int MaxIdle = 16;

        // Connections are given up before the broker would close them.
        private static readonly TimeSpan IdleTimeout = TimeSpan.FromSeconds(45);

        private readonly Uri url;
        private readonly Pins? pins;
        private readonly Stack<(HttpConnection Connection, Stopwatch Idle)> kept = new();
        private bool disposed;

        /// <exception cref="ArgumentException">The URL or the pin cannot be used.</exception>
        public BrokerClient(string url, string? pin, bool allowPlaintext)
        {
            // The URL is not quoted until it is known to hold no password.
            if (!Uri.TryCreate(url.Trim(), UriKind.Absolute, out this.url) || this.url.Scheme is not ("http" or "https")
                || this.url.UserInfo + this.url.Query + this.url.Fragment != "")
            {
                throw new ArgumentException("The broker's URL must be of the form https://host:port, with no user, query or fragment.");
            }
            pins = Pins.OfBroker(pin);
            if (this.url.Scheme == "http" && (pins != null || !(allowPlaintext || this.url.IsLoopback)))
            {
                throw new ArgumentException(pins != null
                    ? $"A pin cannot be checked at {this.url}: use https://, or give no pin."
                    : $"{this.url} would carry secrets in the clear: use https://, or allow plaintext.");
            }
        }

        /// <summary>How long a call may take.</summary>
        public TimeSpan Timeout { get; set; } = TimeSpan.FromSeconds(30);

        public static CulvertException Refusal(int status, string code, string message, TimeSpan retryAfter) =>
            new(Names.Printable(code), Names.Printable(message))
            {
                Remote = true,
                Status = status,
                Temporary = status is 202 or 408 or 429 or >= 500,
                RetryAfter = retryAfter,
            };

        /// <summary>Sends the body as JSON, unless it is null. The path must be escaped already.</summary>
        /// <exception cref="CulvertException">The broker refused, with a status, or could not be reached.</exception>
        public async Task<Json> CallAsync(string method, string path, string? bearer, object? body, CancellationToken cancel)
        {
            var headers = new List<string> { "Content-Type: application/json" };
            if (!string.IsNullOrEmpty(bearer))
            {
                headers.Add(bearer.Any(char.IsControl)
                    ? throw new CulvertException(Reasons.Unauthorized, "the key or secret holds a line break or another control character")
                    : $"Authorization: Bearer {bearer}");
            }
            byte[]? content = method is "GET" or "DELETE" && body == null ? null : Encoding.UTF8.GetBytes(body == null ? "" : Json.Write(body));
            using var call = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            call.CancelAfter(Timeout);
            for (var idle = TakeIdle(); ; idle = null)
            {
                try
                {
                    var connection = idle ?? await Dialer.ConnectAsync(url, pins, call.Token).ConfigureAwait(false);
                    return await ExchangeAsync(connection, method, url.AbsolutePath.TrimEnd('/') + path, headers, content, call.Token).ConfigureAwait(false);
                }
                catch (Exception e) when (Tasks.IsNetworkFailure(e))
                {
                    cancel.ThrowIfCancellationRequested();
                    // Every route is safe to repeat, so a kept connection that proves dead costs nothing.
                    if (idle == null || call.IsCancellationRequested)
                    {
                        string cause = call.IsCancellationRequested ? $"no answer in {Timeout.TotalSeconds} s" : e.GetBaseException().Message;
                        throw CulvertException.Passing(Reasons.Unreachable, $"cannot reach the broker at {url}: check that it runs, and its URL ({cause})", e);
                    }
                }
            }
        }

        public void Dispose()
        {
            lock (kept)
            {
                disposed = true;
                while (kept.TryPop(out var idle))
                {
                    idle.Connection.Dispose();
                }
            }
        }

        private async Task<Json> ExchangeAsync(HttpConnection connection, string method, string target, List<string> headers, byte[]? content, CancellationToken cancel)
        {
            try
            {
                using (cancel.Register(connection.Abort))
                {
                    int status = await connection.RequestAsync(method, target, headers, content).ConfigureAwait(false);
                    return Interpret(status, await connection.ReadBodyAsync(status).ConfigureAwait(false), connection.Header("Retry-After"));
                }
            }
            finally
            {
                Keep(connection, connection.Reusable && !cancel.IsCancellationRequested);
            }
        }

        // A redirect is never followed, as that would hand its target the secret. 202 is for an order that no relay has confirmed.
        private Json Interpret(int status, string body, string retryAfter)
        {
            var reply = Json.Null;
            try
            {
                reply = status == 204 ? reply : Json.Parse(body);
                if (status / 100 == 2 && status != 202)
                {
                    return reply;
                }
            }
            catch (FormatException)
            {
                // A proxy or some other server answered, which is reported below.
            }
            var wait = TimeSpan.FromSeconds(ushort.TryParse(retryAfter, out ushort seconds) ? seconds : 0);
            throw reply["error"]["code"].Text is { Length: > 0 } code
                ? Refusal(status, code, reply["error"]["message"].Text, wait)
                : Refusal(status, Reasons.Unavailable, $"{url} answered HTTP {status}, not as a broker does: check the URL, its scheme and any proxy", wait);
        }

        private HttpConnection? TakeIdle()
        {
            lock (kept)
            {
                while (kept.TryPop(out var idle))
                {
                    if (idle.Idle.Elapsed < IdleTimeout)
                    {
                        return idle.Connection;
                    }
                    idle.Connection.Dispose();
                }
                return null;
            }
        }

        private void Keep(HttpConnection connection, bool reusable)
        {
            lock (kept)
            {
                if (reusable && !disposed && kept.Count < MaxIdle)
                {
                    kept.Push((connection, Stopwatch.StartNew()));
                    return;
                }
            }
            connection.Dispose();
        }
    }
}
