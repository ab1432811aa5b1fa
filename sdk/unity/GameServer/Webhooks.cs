using System;
using System.Globalization;
using System.Linq;
using System.Security.Cryptography;
using System.Text;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>Checks the events that a broker posts, which are signed as the Standard Webhooks specification says.</summary>
    public static class Webhooks
    {
        private const int ToleranceSeconds = 300;

        /// <summary>The secret that any Standard Webhooks library takes. It does not give away the API key.</summary>
        public static string Secret(string apiKey) => "whsec_" + Convert.ToBase64String(KeyOf(apiKey));

        /// <summary>
        /// Returns the event in a request, given a way to read its headers and its unchanged body. It may have come before: check its id.
        /// </summary>
        /// <exception cref="CulvertException">With <see cref="Reasons.Unauthorized"/>, unless a broker has just sent it.</exception>
        public static WebhookEvent Verify(string apiKey, Func<string, string?> header, byte[] body) => Verify(apiKey, header, body, DateTimeOffset.UtcNow);

        /// <summary>The same, as of a given time, for a request that was stored when it came.</summary>
        public static WebhookEvent Verify(string apiKey, Func<string, string?> header, byte[] body, DateTimeOffset now)
        {
            string id = header("webhook-id") ?? "", timestamp = header("webhook-timestamp") ?? "";
            byte[] sum = Sum(KeyOf(apiKey), Utf8($"{id}.{timestamp}.").Concat(body).ToArray()), expected = Utf8("v1," + Convert.ToBase64String(sum));
            if (!(header("webhook-signature") ?? "").Split(' ').Any(signature => CryptographicOperations.FixedTimeEquals(Utf8(signature), expected)))
            {
                throw new CulvertException(Reasons.Unauthorized, "the webhook's signature is wrong: check the API key, and pass the body unchanged");
            }
            return long.TryParse(timestamp, NumberStyles.None, CultureInfo.InvariantCulture, out long sent) && Math.Abs(now.ToUnixTimeSeconds() - sent) <= ToleranceSeconds
                ? new WebhookEvent(id, Json.Parse(Encoding.UTF8.GetString(body)))
                : throw new CulvertException(Reasons.Unauthorized, $"the webhook's timestamp is over {ToleranceSeconds} s from now: it is a replay, or a clock is wrong");
        }

        private static byte[] KeyOf(string apiKey) => Sum(Utf8(GameServerClient.CheckedKey(apiKey, nameof(apiKey))), Utf8("culvert webhooks v1"));

        private static byte[] Utf8(string text) => Encoding.UTF8.GetBytes(text);

        private static byte[] Sum(byte[] key, byte[] data)
        {
            using var mac = new HMACSHA256(key);
            return mac.ComputeHash(data);
        }
    }
}
