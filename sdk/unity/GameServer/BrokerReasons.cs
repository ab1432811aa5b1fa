namespace Culvert.GameServer
{
    /// <summary>The values of <see cref="CulvertException.Reason"/> that a game server meets beside the <see cref="Reasons"/>.</summary>
    public static class BrokerReasons
    {
        /// <summary>A field is missing, malformed or out of range.</summary>
        public const string InvalidRequest = "invalid_request";
        /// <summary>The broker is too old for a field of the request.</summary>
        public const string UnknownField = "unknown_field";
        /// <summary>No relay has announced the region.</summary>
        public const string UnknownRegion = "unknown_region";
        /// <summary>The broker does not know the match.</summary>
        public const string UnknownMatch = "unknown_match";
        /// <summary>No relay can take the match now.</summary>
        public const string NoRelay = "no_relay";
        /// <summary>The order is stored, but the relay is silent. It holds as soon as the relay is heard from.</summary>
        public const string Unconfirmed = "unconfirmed";
        /// <summary>The broker knows no address of its own that players can reach.</summary>
        public const string NoPublicUrl = "no_public_url";
    }
}
