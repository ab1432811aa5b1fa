using System;
using System.Collections.Generic;
using System.Text;
using Culvert.GameServer;

namespace Culvert.Tests
{
    internal static class WebhookTests
    {
        private const string Body = "{\"type\":\"member.left\",\"timestamp\":\"2026-01-01T00:00:00.123456789Z\",\"data\":{\"player\":\"é\",\"seconds\":1.5,\"bytesSent\":5000000000}}";

        private static readonly Dictionary<string, string> Headers = new()
        {
            ["webhook-id"] = "evt_1",
            ["webhook-timestamp"] = "1767225600",
            ["webhook-signature"] = "v1,another v1,Cn+HqQM3uYO70PjlvK4hUqI31z4LYKtLOs0PIMBq0D8=",
        };

        public static void OnlyAFreshSignedBodyIsAnEvent()
        {
            var got = Verify("key", Body, 300);
            Check.Equal(("evt_1", "member.left", "é", 2026), (got.Id, got.Type, got.Player, got.Timestamp.Year));
            Check.That(got.Totals is { Seconds: 1.5, BytesSent: 5_000_000_000 }, "the totals are wrong");
            Check.Equal("whsec_OjTAOVe9i+OifTmAYQLTKmDl0sHlTZ8sRUooouohAaA=", Webhooks.Secret("key"));
            Check.Throws<CulvertException>(() => Verify("other", Body, 0));
            Check.Throws<CulvertException>(() => Verify("key", Body + " ", 0));
            Check.Throws<CulvertException>(() => Verify("key", Body, 301));
            Check.Throws<CulvertException>(() => Verify("key", Body, -301));
            Check.Throws<CulvertException>(() => Webhooks.Verify("key", _ => null, Array.Empty<byte>()));
            Check.Throws<ArgumentException>(() => Verify(" ", Body, 0));
        }

        private static WebhookEvent Verify(string key, string body, int age) =>
            Webhooks.Verify(key, name => Headers[name], Encoding.UTF8.GetBytes(body), DateTimeOffset.FromUnixTimeSeconds(1767225600 + age));
    }
}
