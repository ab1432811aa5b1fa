using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Net;
using System.Net.NetworkInformation;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Hosting
{
    /// <summary>Where an owner listens, and the URLs at which others reach it.</summary>
    internal sealed class ListenAddress
    {
        private readonly string text, host;
        private readonly ushort port;
        private readonly string[] publicHosts;

        public ListenAddress(string? address, IEnumerable<string>? publicHosts)
        {
            text = string.IsNullOrWhiteSpace(address) ? ":0" : address.Trim();
            int colon = text.LastIndexOf(':');
            host = text.Substring(0, Math.Max(colon, 0));
            bool bracketed = host.Contains(':') == host.StartsWith('[');
            host = host.Trim('[', ']');
            if (colon < 0 || !bracketed || (host != "" && !IsHost(host)) || !ushort.TryParse(text.AsSpan(colon + 1), NumberStyles.None, CultureInfo.InvariantCulture, out port))
            {
                throw new ArgumentException("HostConfig.Address must be a host and port, such as \":9000\" or \"127.0.0.1:0\".", nameof(address));
            }
            this.publicHosts = publicHosts?.Select(name => name?.Trim().Trim('[', ']') ?? "").ToArray() ?? Array.Empty<string>();
            if (!this.publicHosts.All(IsHost))
            {
                throw new ArgumentException("Each of HostConfig.PublicHosts must be a name or an IP address, with no scheme or port.", nameof(publicHosts));
            }
        }

        public override string ToString() => text;

        public async Task<IPEndPoint> ResolveAsync(CancellationToken cancel) => new(
            host != "" ? (await Dialer.ResolveAsync(host, cancel).ConfigureAwait(false))[0] : Socket.OSSupportsIPv6 ? IPAddress.IPv6Any : IPAddress.Any, port);

        public string[] UrlsFor(IPEndPoint bound)
        {
            bool everywhere = bound.Address.Equals(IPAddress.Any) || bound.Address.Equals(IPAddress.IPv6Any);
            string[] hosts = publicHosts.Length > 0 ? publicHosts : new[] { everywhere ? BestAddress(bound.AddressFamily).ToString() : host };
            return hosts.Select(name => FormattableString.Invariant($"wss://{(name.Contains(':') ? $"[{name}]" : name)}:{bound.Port}{Listener.Path}")).ToArray();
        }

        private static bool IsHost(string name) => Uri.CheckHostName(name) != UriHostNameType.Unknown;

        // It prefers IPv4, which every player has, then a public address, then the first interface.
        private static IPAddress BestAddress(AddressFamily bound) => NetworkInterface.GetAllNetworkInterfaces()
            .Where(card => card.OperationalStatus != OperationalStatus.Down)
            .SelectMany(card => card.GetIPProperties().UnicastAddresses, (_, unicast) => unicast.Address)
            .Where(address => !IPAddress.IsLoopback(address) && !IsLinkLocal(address) && (address.AddressFamily == bound || bound == AddressFamily.InterNetworkV6))
            .OrderBy(address => address.AddressFamily != AddressFamily.InterNetwork).ThenBy(address => IsPrivate(address.GetAddressBytes()))
            .FirstOrDefault() ?? throw new CulvertException(Reasons.Unavailable,
                "this machine has only loopback addresses: set HostConfig.PublicHosts, or listen on \"127.0.0.1:0\"");

        private static bool IsLinkLocal(IPAddress address) => address.IsIPv6LinkLocal || address.ToString().StartsWith("169.254.", StringComparison.Ordinal);

        private static bool IsPrivate(byte[] ip) => ip.Length == 4 ? (ip[0], ip[1]) is (10, _) or (172, >= 16 and < 32) or (192, 168) : (ip[0] & 0xfe) == 0xfc;
    }
}
